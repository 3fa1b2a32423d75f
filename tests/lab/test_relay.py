# SPDX-License-Identifier: MIT
"""Rings with no switch: channels through relays, and a ring that loses a cable.

node0 ── node1
  │        │
node3 ── node2
"""

import itertools
import secrets
import time

import pytest
from test_collective import assert_passed
from test_net_lab import drive
from twrlab import cluster
from twrlab.faults import Job

pytestmark = pytest.mark.lab(topology="ring", nodes=4)

TOKENS = itertools.count(1)
# Those that do not ask for particular rails.
CASES = [
    "small_lengths",
    "around_the_slice",
    "data_comes_before_its_signal",
    "a_thread_on_each_doorbell",
    "withdraw_and_export_again",
    "withdrawal_waits_for_a_put",
    "the_callers_own_memory",
    "abort_request",
    "orderly_close",
    "nothing_lands_after_a_close",
    "exit_without_closing",
    "a_secret_can_be_used_again",
    "killed_peer",
]


def relays(lab, node):
    return lab.on(node, "busybox", "pidof", "twr-relay", check=False).stdout.split()


def is_relaying(lab, node):
    """Of the processes on a node that is no end of a job, only a relay holds a channel."""
    return any(
        "VmPin:\t       0 kB" not in lab.on(node, "cat", f"/proc/{pid}/status", check=False).stdout
        for pid in relays(lab, node)
    )


def await_relaying(lab, nodes):
    deadline = time.monotonic() + 40
    while (found := {node for node in lab.nodes if is_relaying(lab, node)}) != nodes:
        assert time.monotonic() < deadline, f"{found} are relaying"
        time.sleep(0.2)


def run_job(lab, nodes, *scenarios):
    """Runs rank n on nodes[n], with no privilege."""
    words = ["twr-test-ranks", "--job", secrets.token_hex(8), "--ranks", len(nodes), *scenarios]
    ranks = [lab.start(node, *words, "--rank", rank, user=True) for rank, node in enumerate(nodes)]
    outputs = ["".join(rank.communicate(timeout=300)) for rank in ranks]
    return [(rank.returncode, output) for rank, output in zip(ranks, outputs, strict=True)]


def conform(lab, nodes, cases):
    token = next(TOKENS)
    ends = []
    for side, node in enumerate(nodes):
        words = [lab.options.backend_of(node), side, f"node{nodes[1 - side]}", token, *cases]
        ends.append(lab.start(node, "twinrail-conformance", *words, user=True))
    for end in ends:
        out, err = end.communicate(timeout=300)
        assert end.returncode == 0 and out.count("\nok ") + out.startswith("ok ") == len(cases), (
            out + err
        )


def test_a_channel_between_opposite_nodes_conforms(lab):
    conform(lab, (0, 2), CASES)


def test_the_net_plugin_connects_opposite_nodes(lab):
    sender, receiver = drive(lab, 12, nodes=(1, 3))
    assert (sender.returncode, receiver.returncode) == (0, 0)
    assert "ok v12 window" in receiver.stdout


def test_a_job_runs_on_nodes_that_are_not_neighbours(lab):
    assert_passed(run_job(lab, (3, 1), "data"), "data: passed")


def name_node1(lab, name):
    cluster.rename(lab, 1, name, shown=f"[1] {name} ")


def test_a_ring_carries_on_as_a_line_and_closes_again(lab):
    await_relaying(lab, set())
    job = Job.all_reduce(lab)
    name_node1(lab, "renamed")
    began = time.monotonic()
    lab.cable(0, 0, "down")
    job.await_progress(10)
    print(f"resumed as a line in {job.longest_stall(began):.2f} s")
    await_relaying(lab, {2, 3})
    assert "the cable is out" in lab.on(2, "twinrail", "status").stdout

    for pid in relays(lab, 2):
        assert lab.on(2, "stat", "-c", "%U", f"/proc/{pid}").stdout == "nobody\n"
        lab.on(2, "busybox", "kill", "-KILL", pid)
    job.await_progress(10)
    lab.on(3, "labctl", "daemon", "stop")
    job.await_progress(10)
    lab.on(3, "labctl", "daemon", "start")

    lab.cable(0, 0, "up")
    await_relaying(lab, set())
    job.await_progress()
    job.finish()
    name_node1(lab, "node1")
    cluster.wait_until_ready(lab)
