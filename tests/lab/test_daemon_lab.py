# SPDX-License-Identifier: MIT
"""twinraild with the real module: joining, proving, following changes, and introducing ranks."""

import json
import subprocess
import time

import pytest
from twrlab.cluster import wait_until_ready
from twrlab.readiness import resident_mib

CLIENT = "twr-test-client"
HALVES = ["rocep1s0f0", "roceP2p1s0f0"]
NETDEVS = ["enp1s0f0np0", "enP2p1s0f0np0"]


def status(lab, node):
    return json.loads(lab.on(node, "twinrail", "status", "--json", user=True, check=False).stdout)


def rails(lab, node, field="state", peer=0):
    return [rail[field] for rail in status(lab, node)["peers"][peer]["rails"]]


def eventually(look, wanted):
    deadline = time.monotonic() + 60
    while (found := look()) != wanted:
        assert time.monotonic() < deadline, found
        time.sleep(0.2)


def refusal(lab, node, *argv, user=False):
    done = lab.on(node, *argv, user=user, check=False)
    assert done.returncode == 1
    return done.stderr


def crash_and_restart(lab, node):
    lab.on(node, "sh", "-c", "kill -KILL $(cat /run/twinraild.pid)")
    lab.on(node, "labctl", "daemon", "stop", check=False)
    lab.on(node, "labctl", "daemon", "start")


def claim(lab, node, job, rank, ranks):
    words = [CLIENT, "claim", job, rank, ranks, 60_000]
    return lab.start(node, *words, user=True, stdin=subprocess.PIPE)


def team(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return [entry.split("=") for entry in line.split()]


def reduce_during(lab, name, disturb):
    """Runs checked all-reduces before, during and after `disturb`."""
    stop = lab.share / name
    ranks = [lab.start(node, CLIENT, "reduce", node, stop, user=True) for node in (0, 1)]
    for rank in ranks:
        assert rank.stdout.readline() == "0\n", rank.stderr.read()
    disturb()
    stop.touch()
    for rank in ranks:
        assert (rank.communicate(timeout=60)[1], rank.returncode) == ("", 0)


def assert_both_rails_carry(lab, name):
    before = rails(lab, 1, "rx_bytes")
    reduce_during(lab, name, lambda: None)
    after = rails(lab, 1, "rx_bytes")
    assert after == rails(lab, 0, "tx_bytes")
    assert sum(new > old for old, new in zip(before, after, strict=True)) == 2


@pytest.mark.lab(bare=True)
def test_a_bare_pair_joins_and_proves_its_rails(lab):
    assert "not running" in refusal(lab, 0, "twinrail", "status")
    lab.on(0, "labctl", "start")
    lab.on(1, "labctl", "daemon", "start", "--backend", "kernel")
    assert "no module" in refusal(lab, 1, "twinrail", "status")
    assert "has not joined" in refusal(lab, 0, CLIENT, "claim", "job", 0, 2, -1)
    eventually(lambda: [peer["joined"] for peer in status(lab, 0)["peers"]], [False])

    assert "only root" in refusal(lab, 0, "twinrail", "invite", user=True)
    brief = lab.on(0, "twinrail", "invite", "--valid", 1).stdout
    foreign = lab.on(1, "twinrail", "invite").stdout
    token = lab.on(0, "twinrail", "invite").stdout
    assert "only root" in refusal(lab, 1, "twinrail", "join", token, user=True)
    assert "mistyped" in refusal(lab, 1, "twinrail", "join", token[:20] + token[21:])
    time.sleep(2)
    assert "expired" in refusal(lab, 1, "twinrail", "join", brief)
    lab.on(1, "twinrail", "join", token)
    eventually(lambda: status(lab, 1)["peers"][0]["joined"], True)
    assert "another cluster" in refusal(lab, 1, "twinrail", "join", foreign)

    eventually(lambda: rails(lab, 0, "reason"), ["node1: no module"] * 2)
    for _ in range(2):
        lab.on(1, "busybox", "insmod", lab.env["TWINRAIL_MODULE"])
        wait_until_ready(lab)
        assert rails(lab, 0, "local") == rails(lab, 1, "remote") == HALVES
        assert all(received > 4096 for received in rails(lab, 0, "rx_bytes"))
        assert status(lab, 1)["module"]["pinned_bytes"] == 0
        lab.on(1, "busybox", "rmmod", "twinrail")
        eventually(lambda: rails(lab, 0), ["down", "down"])


def test_a_restart_disturbs_no_job(lab):
    def restart_both():
        for node in lab.nodes:
            crash_and_restart(lab, node)
            wait_until_ready(lab)
            rival = [CLIENT, "claim", "reduce", node, 2, 0]
            eventually(lambda n=node, r=rival: "claimed" in refusal(lab, n, *r, user=True), True)
        lab.on(1, "labctl", "daemon", "stop")
        eventually(lambda: rails(lab, 0), ["silent", "silent"])
        lab.on(1, "labctl", "daemon", "start")
        wait_until_ready(lab)

    reduce_during(lab, "restart", restart_both)
    assert_both_rails_carry(lab, "restarted")


@pytest.mark.lab(fresh=True)
@pytest.mark.alone
def test_a_rotation_that_a_full_disk_stops_fails_and_names_the_disk(lab):
    fill = """labctl daemon stop; cd /var/lib; cp -a twinrail /run/state
        mount -t tmpfs -o size=64k none twinrail; cp -a /run/state/. twinrail
        ! cat /dev/zero >twinrail/filler; labctl daemon start"""
    lab.on(1, "sh", "-ec", fill)
    wait_until_ready(lab)
    assert "No space left" in refusal(lab, 0, "twinrail", "rotate", "--timeout", 4)
    said = lab.on(1, "twinrail", "status", check=False).stdout
    assert "No space left" in said and "twinrail leave" not in said


def test_a_rotation_disturbs_no_job_and_leaving_waits_for_it(lab):
    def rotate():
        assert "only root" in refusal(lab, 0, "twinrail", "rotate", user=True)
        assert "node1   has the new key" in lab.on(0, "twinrail", "rotate").stdout
        assert "a job is running" in refusal(lab, 1, "twinrail", "leave")

    reduce_during(lab, "rotate", rotate)
    lab.on(1, "twinrail", "leave")
    eventually(lambda: [peer["joined"] for peer in status(lab, 0)["peers"]], [False])
    lab.on(1, "twinrail", "join", lab.on(0, "twinrail", "invite").stdout)
    wait_until_ready(lab)
    assert_both_rails_carry(lab, "rejoined")


@pytest.mark.lab(fresh=True)
@pytest.mark.long
def test_a_proof_that_is_stuck_does_not_keep_a_node_from_leaving(lab):
    def stop_a_proof():
        daemon = lab.on(1, "cat", "/run/twinraild.pid").stdout.strip()
        tasks = lab.on(1, "sh", "-c", f"grep -l '^PPid:.{daemon}$' /proc/*/status", check=False)
        pids = [path.split("/")[2] for path in tasks.stdout.split()]
        lab.on(1, "sh", "-c", 'kill -STOP "$@"', "sh", *pids, check=False)
        held = status(lab, 1)["module"]["channels"] > 0
        if not held:
            lab.on(1, "sh", "-c", 'kill -CONT "$@"', "sh", *pids, check=False)
        return held

    # A proof is otherwise over before it can be stopped.
    for netdev in NETDEVS:
        lab.on(0, "tc", "qdisc", "replace", "dev", netdev, "root", "netem", "delay", "700ms")
    lab.cable(0, 0, "down")
    eventually(lambda: "up" in rails(lab, 1), False)
    lab.cable(0, 0, "up")
    eventually(stop_a_proof, True)
    assert "has left" in lab.on(1, "twinrail", "leave").stdout


def test_status_needs_neither_root_nor_the_group(lab):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    assert "node0 [0]=======[0] node1" in lab.on(0, *nobody, "twinrail", "status").stdout
    assert "group twinrail" in refusal(lab, 0, *nobody, CLIENT, "claim", "job", 0, 1, 0)
    assert resident_mib(lab, 0) < 10


def test_two_users_join_only_on_a_secret(lab):
    theirs = claim(lab, 1, "ours", 1, 2)
    words = "rank 1 on node1 used this name as user lab, and this rank is user root"
    eventually(lambda: words in refusal(lab, 0, CLIENT, "claim", "ours", 0, 2, 1000), True)
    shared = [
        lab.start(n, CLIENT, "claim", "ours", n, 2, 60_000, "s", user=n == 1, stdin=subprocess.PIPE)
        for n in lab.nodes
    ]
    assert team(shared[0])[1][1] == team(shared[1])[0][1]
    assert team(claim(lab, 0, "ours", 0, 2))[1][1] == team(theirs)[0][1]


def test_a_waiting_rank_outlasts_a_restart(lab):
    first = claim(lab, 0, "patient", 0, 2)
    eventually(lambda: lab.on(0, "cat", "/proc/net/unix").stdout.count("twinraild.sock\n"), 2)
    crash_and_restart(lab, 0)
    assert team(claim(lab, 1, "patient", 1, 2))[0][1] == team(first)[1][1]


def test_a_cable_and_a_nic_come_back(lab):
    lab.cable(0, 0, "down")
    eventually(lambda: rails(lab, 0) + rails(lab, 1), ["down"] * 4)
    assert "check the cable" in rails(lab, 0, "reason")[0]
    lab.cable(0, 0, "up")
    wait_until_ready(lab)
    for node in lab.nodes:
        lab.nic(node, "remove")
        eventually(lambda node=node: rails(lab, node), ["down", "down"])
        lab.nic(node, "add")
        wait_until_ready(lab)
    assert_both_rails_carry(lab, "replugged")


def test_rails_follow_addresses_and_the_mtu(lab):
    lab.on(1, "ip", "-4", "address", "flush", "dev", NETDEVS[1])
    lab.on(0, "ip", "link", "set", NETDEVS[0], "mtu", 1500)
    eventually(lambda: rails(lab, 0, "gid")[1], "link-local")
    eventually(lambda: rails(lab, 1, "mtu"), [1024, 4096])
    wait_until_ready(lab)
    assert_both_rails_carry(lab, "readdressed")


def test_a_path_that_drops_large_packets_is_not_up(lab):
    qdisc = ["tc", "qdisc", "replace", "dev", NETDEVS[1], "root"]
    lab.on(1, *qdisc, "tbf", "rate", "100mbit", "burst", 2000, "limit", 100_000)
    lab.cable(0, 0, "down")
    eventually(lambda: rails(lab, 0), ["down", "down"])
    lab.cable(0, 0, "up")
    eventually(lambda: "the proof failed" in (rails(lab, 0, "reason")[1] or ""), True)
    eventually(lambda: lab.on(0, CLIENT, "list").stdout, "node0 node1 1\n")
    lab.on(1, *qdisc, "pfifo")
    wait_until_ready(lab)


def test_a_worker_is_unprivileged_and_its_failure_is_told(lab):
    said = refusal(lab, 0, CLIENT, "launch", "node1", 30, "nonsense", user=True)
    assert "the worker on node1 exited with status 2: twinrail: " in said

    lab.start(0, "twinrail", "bench", "allreduce", "--sizes", ",".join(["10K"] * 32), user=True)
    # The module's poller has the same name, but no program.
    enter = """for p in $(busybox pidof twinrail); do [ -e /proc/$p/exe ] && cd /proc/$p; done
        [ -e exe ]"""
    eventually(lambda: lab.on(1, "sh", "-c", enter, check=False).returncode, 0)
    script = f"{enter} && cat status limits && ls -l fd"
    facts = " ".join(lab.on(1, "sh", "-c", script).stdout.split())
    group = lab.on(1, "stat", "-c", "%g", "/dev/twinrail").stdout.strip()
    for fact in (
        "Uid: 65534 65534 65534 65534",
        f"Groups: {group} NStgid",
        "CapPrm: 0000000000000000",
        "NoNewPrivs: 1",
        "Max locked memory 4294967296",
    ):
        assert fact in facts
    assert "/var/lib" not in facts


@pytest.mark.lab(topology="dual")
def test_two_cables_give_four_rails_and_either_suffices(lab):
    assert status(lab, 0)["topology"] == "dual"
    assert rails(lab, 0, "id") == rails(lab, 1, "id") == [0, 1, 2, 3]
    assert rails(lab, 0, "local") == rails(lab, 1, "remote")
    lab.cable(0, 0, "down")
    eventually(lambda: rails(lab, 0) + rails(lab, 1), ["down", "down", "up", "up"] * 2)
    assert_both_rails_carry(lab, "second-cable")


@pytest.mark.lab(topology="switch", nodes=3)
def test_ranks_meet_on_a_switch(lab):
    assert status(lab, 2)["topology"] == "switch"
    assert lab.on(1, CLIENT, "list").stdout == "node1 node0 3\nnode1 node2 3\n"
    secrets = set()
    for _ in range(2):
        ranks = [claim(lab, 2 - rank, "job", rank, 3) for rank in range(3)]
        teams = [team(rank) for rank in ranks]
        for own, entries in enumerate(teams):
            assert [node for node, _ in entries] == ["node2", "node1", "node0"]
            assert [secret for _, secret in entries] == [other[own][1] for other in teams]
            secrets |= {secret for _, secret in entries[:own]}
        assert "already claimed" in refusal(lab, 2, CLIENT, "claim", "job", 0, 3, -1, user=True)
        assert "TWINRAIL_BACKEND=local" in refusal(
            lab, 2, CLIENT, "claim", "job", 1, 3, -1, user=True
        )
        for rank in ranks:
            rank.communicate(timeout=60)
    assert len(secrets) == 6

    assert "ranks 0, 2" in refusal(lab, 0, CLIENT, "claim", "job", 1, 3, 500)
    for rank in [claim(lab, 0, "job", 0, 2), claim(lab, 1, "job", 1, 3)]:
        assert "disagree on the number of ranks" in rank.stderr.read()


@pytest.mark.lab(topology="switch", nodes=3)
def test_nodes_with_one_host_name_are_told_apart(lab):
    for node in (1, 2):
        lab.on(node, "hostname", "spark")
    eventually(lambda: [peer["name"][:6] for peer in status(lab, 0)["peers"]], ["spark-"] * 2)
    names = [peer["name"] for peer in status(lab, 0)["peers"]]
    eventually(lambda: sorted(status(lab, node)["node"] for node in (1, 2)), sorted(names))
    reduce_during(lab, "renamed", lambda: None)


@pytest.mark.lab(topology="ring", nodes=4)
def test_ranks_meet_across_a_ring_with_a_cable_out(lab):
    def hops():
        return [peer["hops"] for peer in status(lab, 0)["peers"]]

    eventually(lambda: (status(lab, 0)["topology"], hops()), ("ring", [1, 2, 1]))
    lab.cable(0, 0, "down")
    eventually(lambda: (status(lab, 0)["topology"], hops()), ("line", [3, 2, 1]))
    teams = [team(rank) for rank in [claim(lab, 0, "job", 0, 2), claim(lab, 2, "job", 1, 2)]]
    assert teams[0][1][1] == teams[1][0][1]
    said = refusal(lab, 0, CLIENT, "launch", "node1", 30, "nonsense", user=True)
    assert "the worker on node1 exited with status 2" in said
