# SPDX-License-Identifier: MIT
"""Jobs under faults. The lab's own end also fails on a leak or a kernel warning."""

import collections
import json
import random
import re
import statistics
import time

import pytest
from twrlab import faults
from twrlab.cluster import wait_until_ready
from twrlab.faults import Job

SHORT_DEADLINE = "TWINRAIL_HEAL_MS=1000"

pytestmark = pytest.mark.alone


def strike(lab, job, kinds, seed):
    """Returns the stalls by kind of fault."""
    chance, stalls = random.Random(seed), collections.defaultdict(list)
    for kind in kinds:
        fault = kind(lab, chance.choice(lab.nodes), chance.choice("ab"))
        stalls[kind.__name__].append(faults.endure(lab, job, fault, chance))
    return stalls


def report(stalls):
    for name, times in stalls.items():
        median = statistics.median(times)
        print(f"{name}: {len(times)} faults, resumed in {median:.2f} s, at worst {max(times):.2f}")


def status(lab, node):
    return json.loads(lab.on(node, "twinrail", "status", "--json").stdout)


def await_channels(lab, node):
    deadline = time.monotonic() + faults.PATIENCE_S
    while not status(lab, node)["module"]["channels"]:
        assert time.monotonic() < deadline, f"node{node} has opened no channel"


def sent(lab):
    """The bytes that node0 has put on each rail."""
    return [rail["tx_bytes"] for rail in status(lab, 0)["peers"][0]["rails"]]


def busy_rails(lab, job):
    before = sent(lab)
    job.await_progress(10)
    return [rail for rail, count in enumerate(sent(lab)) if count - before[rail] > 100_000]


def await_rails(lab, job, rails):
    deadline = time.monotonic() + faults.PATIENCE_S
    while (busy := busy_rails(lab, job)) != rails:
        assert time.monotonic() < deadline, f"it runs on rails {busy}"


def on(name, *marks, **options):
    return pytest.param(name, id=name, marks=[pytest.mark.lab(**options), *marks])


def failures(job):
    ends = [rank.end() for rank in job.ranks]
    assert all(code == 1 for code, _ in ends), ends
    return [said for _, said in ends]


@pytest.mark.parametrize("rounds", [1, pytest.param(2, marks=pytest.mark.long)])
def test_an_all_reduce_outlives_each_fault(lab, rounds):
    job = Job.all_reduce(lab)
    report(strike(lab, job, [*faults.KINDS] * rounds, seed=1))
    job.finish()


def test_the_net_plugin_outlives_each_fault(lab):
    job = Job.net_plugin(lab)
    report(strike(lab, job, faults.KINDS, seed=2))
    job.finish()


def test_a_half_that_comes_back_is_used_again_but_later_each_time(lab):
    job, fault = Job.all_reduce(lab), faults.half_down(lab, 1, "a")
    for held_s in 2, 4:
        struck = time.monotonic()
        fault.strike()
        await_rails(lab, job, [1])
        fault.mend()
        await_rails(lab, job, [0, 1])
        assert time.monotonic() - struck > held_s
    job.finish()


def test_a_job_that_is_connecting_waits_for_the_cable(lab):
    """Rank 0 is stopped until the ranks have met, so that it opens its channel in the outage."""
    words = ["twinrail-steady", "early"]
    ranks = [faults.Rank(lab, 0, [*words, 0, 2])]
    time.sleep(1)
    pid = lab.on(0, "busybox", "pidof", words[0]).stdout.strip()
    lab.on(0, "busybox", "kill", "-STOP", pid)
    ranks.append(faults.Rank(lab, 1, [*words, 1, 2]))
    await_channels(lab, 1)
    lab.cable(0, 0, "down")
    time.sleep(0.5)
    lab.on(0, "busybox", "kill", "-CONT", pid)
    time.sleep(0.5)
    lab.cable(0, 0, "up")
    Job(ranks).finish()
    wait_until_ready(lab)


def test_a_process_that_dies_in_an_outage_is_named_after_it(lab):
    job = Job.all_reduce(lab)
    lab.cable(0, 0, "down")
    job.ranks[1].process.kill()
    time.sleep(2)  # until its node has stopped repeating the news
    lab.cable(0, 0, "up")
    assert "rank 1 on node1 died" in job.ranks[0].end()[1]
    wait_until_ready(lab)


BACKENDS = [on("kernel"), on("verbs", pytest.mark.long, backend="verbs")]


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("stopped", ["twinraild", "twinrail-steady"])
def test_the_deadline_waits_for_a_daemon_or_a_rank_that_is_stopped(lab, name, stopped):
    job, fault = Job.all_reduce(lab, "TWINRAIL_HEAL_MS=3000"), faults.half_down(lab, 0, "a")
    pids = lab.on(1, "busybox", "pidof", stopped).stdout.split()
    if stopped == "twinraild":
        lab.on(1, "labctl", "daemon", "stop")
    else:
        lab.on(1, "busybox", "kill", "-STOP", *pids)
    fault.strike()
    time.sleep(5)
    if stopped == "twinraild":
        lab.on(1, "labctl", "daemon", "start")
    else:
        lab.on(1, "busybox", "kill", "-CONT", *pids)
    job.await_progress()
    fault.mend()
    job.finish()
    wait_until_ready(lab)


def test_past_the_deadline_both_ranks_name_the_cable(lab):
    job = Job.all_reduce(lab, SHORT_DEADLINE)
    lab.cable(0, 0, "down")
    for said in failures(job):
        assert "the cable between port 0 of node0 and port 0 of node1" in said
    lab.cable(0, 0, "up")
    wait_until_ready(lab)


@pytest.mark.lab(topology="switch", nodes=3)
def test_past_the_deadline_every_rank_on_a_switch_names_the_same_node(lab):
    job = Job.all_reduce(lab, SHORT_DEADLINE)
    lab.cable(1, 0, "down")
    for said in failures(job):
        assert re.findall(r"the cable in port (\d) of (\w+)", said) == [("0", "node1")]


@pytest.mark.lab(topology="dual")
def test_the_spare_cable_takes_over(lab):
    job = Job.all_reduce(lab)
    await_rails(lab, job, [0, 1])
    for port, spare in (0, [2, 3]), (1, [0, 1]):
        lab.cable(0, port, "down")
        await_rails(lab, job, spare)
        lab.cable(0, port, "up")
    job.finish()


def hasten_arp(lab):
    """Soft-RoCE destroys no queue pair while its packets wait for ARP, which a NIC's never do."""
    script = "echo 50 | tee /proc/sys/net/ipv4/neigh/*/retrans_time_ms"
    lab.each(lambda node: lab.on(node, "sh", "-c", script))


SOAKS = [
    on("pair"),
    on("pair-plugin"),
    on("pair-tagged"),
    on("pair-packed"),
    on("switch-packed", topology="switch", nodes=3),
    on("verbs-tagged", backend="verbs"),
    on("dual", topology="dual"),
    on("ring", topology="ring", nodes=3),
    on("switch", topology="switch", nodes=3),
    on("verbs", backend="verbs"),
    on("verbs-dual", backend="verbs", topology="dual"),
    on("verbs-ring", backend="verbs", topology="ring", nodes=3),
    on("mixed", backend="kernel,verbs"),
]


@pytest.mark.long
@pytest.mark.parametrize("name", SOAKS)
def test_soak(lab, name):
    """25 faults each. A job gets only five, or it would soon be holding a half out for good."""
    chance, stalls = random.Random(name), collections.defaultdict(list)
    if "verbs" in lab.options.backend:
        hasten_arp(lab)
    start = {"plugin": Job.net_plugin, "tagged": Job.tagged, "packed": Job.packed}.get(
        name.split("-")[-1], Job.all_reduce
    )
    for _ in range(5):
        job = start(lab)
        kinds = chance.sample(faults.KINDS, len(faults.KINDS))
        for kind, times in strike(lab, job, kinds, chance.random()).items():
            stalls[kind] += times
        job.finish()
    report(stalls)
