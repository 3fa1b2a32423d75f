# SPDX-License-Identifier: MIT
"""Jobs under faults. The lab's own end also fails on a leak or a kernel warning."""

import collections
import json
import random
import statistics
import time

import pytest
from twrlab import faults
from twrlab.faults import Job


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


def sent(lab):
    """The bytes that node0 has put on each rail."""
    status = json.loads(lab.on(0, "twinrail", "status", "--json").stdout)
    return [rail["tx_bytes"] for rail in status["peers"][0]["rails"]]


def busy_rails(lab, job):
    before = sent(lab)
    job.await_progress(10)
    return [rail for rail, count in enumerate(sent(lab)) if count - before[rail] > 100_000]


def await_rails(lab, job, rails):
    deadline = time.monotonic() + faults.PATIENCE_S
    while (busy := busy_rails(lab, job)) != rails:
        assert time.monotonic() < deadline, f"it runs on rails {busy}"


def test_an_all_reduce_outlives_each_fault(lab):
    job = Job.all_reduce(lab)
    report(strike(lab, job, [*faults.KINDS, *faults.KINDS], seed=1))
    job.finish()


def test_the_net_plugin_outlives_each_fault(lab):
    job = Job.net_plugin(lab)
    report(strike(lab, job, faults.KINDS, seed=2))
    job.finish()


def test_a_half_that_comes_back_is_used_again(lab):
    job, fault = Job.all_reduce(lab), faults.half_down(lab, 1, "a")
    fault.strike()
    await_rails(lab, job, [1])
    fault.mend()
    await_rails(lab, job, [0, 1])
    job.finish()


@pytest.mark.lab(topology="dual")
def test_the_spare_cable_takes_over(lab):
    job = Job.all_reduce(lab)
    await_rails(lab, job, [0, 1])
    for port, spare in (0, [2, 3]), (1, [0, 1]):
        lab.cable(0, port, "down")
        await_rails(lab, job, spare)
        lab.cable(0, port, "up")
    job.finish()
