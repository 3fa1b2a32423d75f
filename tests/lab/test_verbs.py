# SPDX-License-Identifier: MIT
"""The verbs backend and its daemon: with no module, beside one, and as one comes and goes."""

import json
import subprocess
import time
from pathlib import Path

import pytest
import test_healing
import test_relay
from test_daemon_lab import (
    HALVES,
    NETDEVS,
    crash_and_restart,
    eventually,
    rails,
    reduce_during,
    status,
)
from test_healing import report, strike
from test_net_lab import drive
from twrlab import faults
from twrlab.cluster import wait_until_ready
from twrlab.faults import Job

on_verbs = pytest.mark.lab(backend="verbs")
VERBS = ("env", "TWINRAIL_BACKEND=verbs")


def log(lab, node):
    return lab.on(node, "cat", "/run/twinraild.log").stdout


def await_traffic(lab, node=0):
    """Returns once both rails have carried more than any proof does."""
    before = rails(lab, node, "tx_bytes")

    def grown():
        now = rails(lab, node, "tx_bytes")
        return [new > old + 200_000 for old, new in zip(before, now, strict=True)]

    eventually(grown, [True, True])


def hold(lab, name="traffic", backends=("verbs", "verbs")):
    """Starts a channel's two ends, and returns them with node1's process id."""
    token = time.monotonic_ns()
    words = [
        ["env", f"TWINRAIL_BACKEND={backend}", "twinrail-scenario", name, n, f"node{1 - n}", token]
        for n, backend in enumerate(backends)
    ]
    ends = [lab.start(n, *words[n], user=True, stdin=subprocess.PIPE) for n in lab.nodes]
    lines = [end.stdout.readline().split() for end in ends]
    assert [line[:1] for line in lines] == [["ready"]] * 2
    return ends, lines[1][1]


def bench(lab, node):
    words = ["twinrail", "bench", "allreduce", "--sizes", "10K,1M", "--json"]
    result = json.loads(lab.on(node, *words, user=True).stdout)
    assert [row["wrong"] for row in result["rows"]] == [0, 0]
    return result["backend"]


@on_verbs
def test_status_says_which_backend_runs_and_why(lab):
    seen = json.loads(lab.on(0, "twinrail", "status", "--json", user=True).stdout)
    assert (seen["backend"], seen["backend_why"]) == ("verbs", "the module is not installed")
    assert seen["backend_fix"] in lab.on(0, "twinrail", "status").stdout


@on_verbs
def test_the_benchmark_and_the_plugin_use_both_rails(lab):
    assert bench(lab, 0) == "verbs"
    assert min(rails(lab, 0, "tx_bytes") + rails(lab, 0, "rx_bytes")) > 1 << 20
    assert [end.returncode for end in drive(lab, 12, "12:never_waits")] == [0, 0]
    eventually(lambda: sum(status(lab, 0)["module"].values()), 0)


@on_verbs
def test_the_memlock_limit_is_named(lab):
    refused, allowed = lab.on(0, *VERBS, "twinrail-scenario", "memlock", user=True).stdout.split(
        "\n"
    )[:2]
    assert refused.startswith("EDQUOT cannot pin 3145728 bytes: the memlock limit is 4096 KiB")
    assert allowed.strip() == "OK"


@on_verbs
def test_a_restart_loses_nothing_and_proves_no_rail_again(lab):
    def restart_both():
        for node in lab.nodes:
            crash_and_restart(lab, node)
            wait_until_ready(lab)
            await_traffic(lab, node)
            assert "is down" not in log(lab, node).rpartition("has started")[2]

    reduce_during(lab, "restart", restart_both)


@on_verbs
def test_a_process_that_a_new_daemon_has_adopted_is_named_when_it_dies(lab):
    ends, victim = hold(lab)
    crash_and_restart(lab, 1)
    wait_until_ready(lab)
    eventually(lambda: status(lab, 1)["module"]["channels"], 2)
    lab.on(1, "kill", "-KILL", victim)
    assert ends[0].stdout.readline().startswith("ECONNRESET")


@on_verbs
@pytest.mark.alone
def test_a_process_that_dies_during_an_outage_is_named_after_it(lab):
    ends, victim = hold(lab)
    lab.cable(0, 0, "down")
    lab.on(1, "kill", "-KILL", victim)
    time.sleep(1.5)  # the daemon's own repeats are over
    lab.cable(0, 0, "up")
    assert ends[0].stdout.readline().startswith("ECONNRESET")
    wait_until_ready(lab)


@on_verbs
def test_a_region_whose_pages_changed_is_not_registered_again(lab):
    (changed, other), _ = hold(lab, "remap")
    lab.nic(0, "remove")
    lab.nic(0, "add")
    assert changed.stdout.readline().startswith("ESTALE")
    assert "where a region's memory was unmapped" in other.stdout.readline()
    wait_until_ready(lab)


@on_verbs
@pytest.mark.alone
def test_an_all_reduce_outlives_each_fault(lab):
    job = Job.all_reduce(lab)
    report(strike(lab, job, faults.KINDS, seed=3))
    job.finish()


@pytest.mark.long
@on_verbs
def test_the_plugin_heals_and_a_half_is_used_again(lab):
    test_healing.test_the_net_plugin_outlives_each_fault(lab)
    test_healing.test_a_half_that_comes_back_is_used_again_but_later_each_time(lab)


@pytest.mark.long
@pytest.mark.lab(backend="verbs,kernel", topology="dual")
def test_verbs_and_the_module_heal_together(lab):
    test_healing.test_the_spare_cable_takes_over(lab)
    wait_until_ready(lab)
    test_healing.test_an_all_reduce_outlives_each_fault(lab, rounds=2)


@pytest.mark.long
@pytest.mark.lab(backend="verbs,verbs,verbs,kernel", topology="ring", nodes=4)
def test_relays_carry_verbs_channels_round_a_ring(lab):
    test_relay.test_a_job_runs_on_nodes_that_are_not_neighbours(lab)
    test_relay.conform(lab, (0, 2), ["around_the_slice", "orderly_close", "killed_peer"])
    test_relay.test_a_ring_carries_on_as_a_line_and_closes_again(lab)


@on_verbs
def test_the_module_comes_and_goes_under_a_job(lab):
    def come_and_go():
        lab.on(0, "insmod", lab.env["TWINRAIL_MODULE"])
        eventually(lambda: status(lab, 0)["backend"], "kernel")
        wait_until_ready(lab)
        await_traffic(lab)
        assert bench(lab, 0) == "kernel"
        eventually(lambda: lab.on(0, "rmmod", "twinrail", check=False).returncode, 0)
        eventually(lambda: status(lab, 0)["backend"], "verbs")
        wait_until_ready(lab)
        await_traffic(lab)

    reduce_during(lab, "module", come_and_go)
    assert bench(lab, 0) == "verbs"


def test_a_process_without_the_device_gets_verbs_on_rails_proved_for_it(lab):
    assert "is up over verbs" not in log(lab, 0)
    lab.on(0, "chmod", "g-rw", "/dev/twinrail")
    assert bench(lab, 0) == "verbs"
    lab.on(0, "chmod", "g+rw", "/dev/twinrail")
    assert log(lab, 0).count("is up over verbs") == 2
    assert min(rails(lab, 0, "tx_bytes")) > 1 << 20
    assert bench(lab, 0) == "kernel"


@pytest.mark.long
def test_a_rail_that_fails_over_verbs_is_kept_from_verbs_alone(lab):
    found = lab.on(1, "sh", "-c", f"grep -lx {HALVES[1]} /sys/class/infiniband_verbs/*/ibdev")
    device = f"/dev/infiniband/{Path(found.stdout).parent.name}"
    # Only the daemon's proofs lose the device. A process that had lost it would not start.
    lab.on(1, "labctl", "daemon", "stop")
    lab.on(1, "unshare", "-m", "sh", "-ec", f"mount --bind /dev/null {device}; labctl daemon start")
    wait_until_ready(lab)
    hold(lab, "hold", backends=("kernel", "verbs"))
    eventually(lambda: log(lab, 1).count("rail 1 to node0 failed over verbs"), 3)
    assert "rail 1 to node0 works through the module" in status(lab, 1)["backend_why"]
    assert (rails(lab, 1), rails(lab, 1, "gid")) == (["up", "up"], ["ipv4", "ipv4"])
    lab.on(1, "sh", "-c", f"nsenter -m -t $(cat /run/twinraild.pid) umount {device}")
    eventually(lambda: status(lab, 1)["backend_why"], None)


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param(name, marks=pytest.mark.lab(backend=name, fresh=True))
        for name in ("kernel", "verbs")
    ],
)
def test_verbs_use_both_rails_though_a_half_answers_arp_for_its_twin(lab, backend):
    """With the kernel's defaults both halves answer. B is silenced, so that A wins that race."""

    def use_defaults(node):
        settings = {"all/arp_ignore": 0, "all/arp_announce": 0, f"{NETDEVS[1]}/arp_ignore": 8}
        for name, value in settings.items():
            lab.on(node, "tee", f"/proc/sys/net/ipv4/conf/{name}", input=str(value))
        lab.on(node, "ip", "neighbour", "flush", "all")

    lab.each(use_defaults)
    hold(lab)
    eventually(lambda: rails(lab, 0, "gid"), ["ipv4", "link-local"])
    await_traffic(lab)
    assert status(lab, 0)["backend"] == backend


def test_the_daemon_can_be_told_to_leave_the_module_alone(lab):
    lab.on(0, "labctl", "daemon", "stop")
    lab.on(0, "labctl", "daemon", "start", "--backend", "verbs")
    wait_until_ready(lab)
    assert "backend = verbs" in status(lab, 0)["backend_why"]
    assert bench(lab, 0) == "verbs"
