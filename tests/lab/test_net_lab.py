# SPDX-License-Identifier: MIT
"""The NCCL net plugin's file between the lab's nodes."""

import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from twrlab import cluster
from twrlab.host import build_dir

pytestmark = pytest.mark.lab(debug=True)


def driver(lab):
    folder = Path(tempfile.mkdtemp(dir=lab.share))
    folder.chmod(0o777)
    return ["twinrail-net-driver", build_dir(lab.options.arch) / "lib/twinrail-net.so", folder]


def drive(lab, *cases, nodes=(0, 1)):
    """Runs side 0 and side 1 on `nodes`, with no privilege."""
    words = ["env", "TWINRAIL_LOG=1", *driver(lab)]

    def run(node):
        if node not in nodes:
            return None
        end = lab.on(node, *words, nodes.index(node), *cases, user=True, check=False, timeout=600)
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
    ends = drive(lab, "12:many", "12:slots", "12:quiet", "12:nccl", "12:abandoned")
    assert [end.returncode for end in ends] == [0, 0]


@pytest.mark.parametrize(
    ("case", "survivor"),
    [
        ("dead_sender", 1),
        ("dead_receiver", 0),
        ("dead_connecting_sender", 1),
        ("dead_connecting_receiver", 0),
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


def count_channels(lab):
    """Each node's, with both legs of every tunnel through it."""
    reports = lab.each(lambda node: lab.on(node, "twinrail", "status", "--json").stdout)
    return [json.loads(report)["module"]["channels"] for report in reports]


def connect_as_nccl_does(lab, **troubles):
    """Gives the most channels that a node held, with the trees' listeners made or at the end."""
    words, counts, size = driver(lab), [], len(lab.nodes)
    streams = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
    ranks = [
        lab.start(node, *words, f"{node}/{size}", "12:nccl_light", user=True, **streams)
        for node in lab.nodes
    ]
    for moment in ("splitting", "listening", "connected"):
        lines = [rank.stdout.readline() for rank in ranks]
        assert set(lines) == {f"{moment}\n"}, "".join(lines)
        counts += count_channels(lab)
        print(moment, counts[-len(ranks) :])
        with troubles.get(moment, contextlib.nullcontext()):
            for rank in ranks:
                print(file=rank.stdin, flush=True)
    # Ring, tree and PAT join a rank of eight to five others, both ways, on 64 channels.
    connections = {8: 5, 4: 3}[size] * 2 * 64
    for rank in ranks:
        assert rank.communicate()[0] == f"{connections} connections\n" * 2 + "ok v12 nccl_light\n"
        assert rank.returncode == 0
    return max(counts)


@contextlib.contextmanager
def daemon_stopped(lab, node):
    lab.on(node, "labctl", "daemon", "stop")
    yield
    time.sleep(1)
    lab.on(node, "labctl", "daemon", "start")


@contextlib.contextmanager
def renamed(lab, node):
    cluster.rename(lab, node, "renamed", shown="renamed")
    yield


@pytest.mark.lab(topology="switch", nodes=4, debug=False)
def test_four_nodes_on_a_switch_need_few_channels_and_bear_a_restart_and_a_rename(lab):
    most = connect_as_nccl_does(lab, splitting=daemon_stopped(lab, 2), listening=renamed(lab, 3))
    assert 12 <= most <= 12 + 3


@pytest.mark.long
@pytest.mark.lab(topology="switch", nodes=8, debug=False)
def test_eight_nodes_on_a_switch_need_few_channels_and_bear_a_restart_and_a_rename(lab):
    most = connect_as_nccl_does(lab, splitting=daemon_stopped(lab, 2), listening=renamed(lab, 4))
    # Two communicators have 20 trunks. One that is connecting has 7 listening channels.
    assert 20 <= most <= 20 + 7


@pytest.mark.long
@pytest.mark.lab(topology="ring", nodes=8, debug=False)
def test_eight_nodes_in_a_ring_need_few_tunnels(lab):
    # A tunnel through a node has two channels there, so this is under a seventh of the 448.
    assert 20 <= connect_as_nccl_does(lab) <= 128


@pytest.mark.long
@pytest.mark.lab(backend="verbs", topology="switch", nodes=8, debug=False)
def test_eight_nodes_connect_on_verbs(lab):
    assert 20 <= connect_as_nccl_does(lab) <= 20 + 7


@pytest.mark.long
@pytest.mark.lab(backend="verbs", topology="ring", nodes=4, debug=False)
def test_a_ring_connects_on_verbs(lab):
    """Not of eight: each has five threads that spin, and two cores starve their tunnels."""
    assert 12 <= connect_as_nccl_does(lab) <= 64
