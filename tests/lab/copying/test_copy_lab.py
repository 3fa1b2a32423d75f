# SPDX-License-Identifier: MIT
"""`twinrail copy` over real ssh and the module. tests/cli/test_copy.py has what needs neither."""

import json

import pytest
from setup_shapes import sh, until
from twrlab import docker

MIB = 1 << 20
pytestmark = pytest.mark.long


def begin(lab, mib):
    docker.start_ssh(lab)
    sh(lab, 0, f"mkdir /run/model; head -c {mib}M /dev/urandom >/run/model/big")


def start_copy(lab):
    """Returns once the first blocks have been written."""
    words = "env", "TWINRAIL_HEAL_MS=5000", "twinrail", "copy", "--json", "/run/model"
    sender = lab.start(0, *words)
    until(lambda: sh(lab, 1, "find /run/model -name '.twinrail-part-*' -size +2048k", False))
    return sender


def errors(sender):
    out, said = sender.communicate(timeout=240)
    print(said)
    found = {node["name"]: node["error"] for node in json.loads(out)["nodes"] if node["error"]}
    assert sender.returncode == bool(found)
    return found


def whole(lab):
    sums = lab.each(lambda node: sh(lab, node, "cksum /run/model/big", False))
    return [node for node in lab.nodes if sums[node] == sums[0]]


@pytest.mark.lab(topology="switch", nodes=4, rate=30, fresh=True)
def test_a_full_disk_and_a_pulled_cable_each_cost_one_node(lab):
    begin(lab, 32)
    sh(lab, 3, "mkdir /run/model; mount -t tmpfs -o size=2m small /run/model")
    sender = start_copy(lab)
    lab.cable(2, 0, "down")
    found = errors(sender)
    assert sorted(found) == ["node2", "node3"] and "No space left" in found["node3"]
    assert "cannot be reached over the rails" in found["node2"] or "ssh" in found["node2"]
    assert whole(lab) == [0, 1] and not sh(lab, 3, "ls -A /run/model")


@pytest.mark.lab(topology="switch", nodes=3, rate=30, fresh=True)
def test_a_node_that_ssh_still_reaches_but_no_rail_does_is_left_behind(lab):
    begin(lab, 24)
    sender = start_copy(lab)
    sh(lab, 2, "rdma link delete rocep1s0f0; rdma link delete roceP2p1s0f0")
    (error,) = errors(sender).items()
    assert error[0] == "node2" and "cannot be reached over the rails" in error[1]
    assert whole(lab) == [0, 1]


@pytest.mark.lab(topology="ring", nodes=4, rate=20, fresh=True)
def test_a_ring_goes_on_past_a_pulled_cable_and_an_interrupted_copy_resumes(lab):
    begin(lab, 48)
    sender = start_copy(lab)
    lab.cable(2, 0, "down")
    assert not errors(sender) and whole(lab) == [0, 1, 2, 3]

    lab.each(lambda node: node and sh(lab, node, "rm -r /run/model"))
    sender = start_copy(lab)
    sender.terminate()
    lab.each(lambda node: until(lambda: not sh(lab, node, "pgrep -f '^twinrail copy'", False)))
    assert whole(lab) == [0]
    report = json.loads(lab.on(0, "twinrail", "copy", "--json", "/run/model").stdout)
    assert report["sent_bytes"] < 45 * MIB and whole(lab) == [0, 1, 2, 3]
