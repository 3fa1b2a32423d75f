# SPDX-License-Identifier: MIT
"""The NCCL net plugin's file against the module, between two nodes."""

import tempfile
from pathlib import Path

import pytest
from twrlab.host import build_dir

pytestmark = pytest.mark.lab(debug=True)


def drive(lab, *cases, nodes=(0, 1)):
    """Runs side 0 and side 1 on `nodes`, with no privilege."""
    plugin = build_dir(lab.options.arch) / "lib/twinrail-net.so"
    folder = Path(tempfile.mkdtemp(dir=lab.share))
    folder.chmod(0o777)

    def run(node):
        if node not in nodes:
            return None
        words = ["env", "TWINRAIL_LOG=1", "twinrail-net-driver", plugin, folder, nodes.index(node)]
        end = lab.on(node, *words, *cases, user=True, check=False, timeout=600)
        print(f"node{node}:\n{end.stdout}{end.stderr}")
        return end

    ends = lab.each(run)
    return [ends[node] for node in nodes]


def test_each_version_carries_checked_data_on_both_rails(lab):
    sender, receiver = drive(lab, 8, 9, 10, 11, 12)
    assert (sender.returncode, receiver.returncode) == (0, 0)
    assert all(f"ok v{version} window" in receiver.stdout for version in range(8, 13))
    rails = [int(part.split()[0]) for part in sender.stderr.split(", sent ")[1:]]
    assert len(rails) == 2 and min(rails) > 0.45 * sum(rails) > 4e6


def test_limits_and_the_quiet_data_path(lab):
    ends = drive(lab, "12:many", "12:slots", "12:quiet", "12:abandoned")
    assert [end.returncode for end in ends] == [0, 0]


@pytest.mark.parametrize(
    ("case", "survivor"),
    [
        ("dead_sender", 1),
        ("dead_receiver", 0),
        pytest.param("dead_listener", 0, marks=pytest.mark.long),  # it waits for 30 s
    ],
)
def test_a_dead_peer_gives_one_line_that_names_its_node(lab, case, survivor):
    end = drive(lab, f"12:{case}")[survivor]
    error, _summary = end.stderr.splitlines()
    assert end.returncode == 0
    assert f"node node{1 - survivor} " in error


@pytest.mark.lab(topology="switch", nodes=3, debug=False)
def test_a_listener_finds_whichever_peer_connects(lab):
    for sender in (0, 2):
        ends = drive(lab, "8:pool", "12:never_waits", nodes=(sender, 1))
        assert [end.returncode for end in ends] == [0, 0]
