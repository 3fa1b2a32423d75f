# SPDX-License-Identifier: MIT
"""Processes that break every rule: with poisoned slabs, and in the long run under sanitizers.

The cases are in tests/lifetime. Their verdict is mostly the kernel's: a warning fails the test that
is running, and a leak the last test of the boot.
"""

import contextlib
import json
import random
import re
import subprocess
import time

import pytest
from twrlab import cluster, faults

CASES = ["fork", "passed", "unmap", "kill", "close", "rewrite"]
LANES = 4
FAILSLAB = "/sys/kernel/debug/failslab"

pytestmark = pytest.mark.lab(debug=True)
SANITIZED = [pytest.mark.lab(kernel="kasan"), pytest.mark.long]
both_kernels = pytest.mark.parametrize(
    "_kernel", ["poison", pytest.param("kasan", marks=SANITIZED)]
)


def sanitized(test):
    return SANITIZED[0](SANITIZED[1](test))


@contextlib.contextmanager
def mirror(lab):
    process = lab.start(1, "twinrail-lifetime", "node0", "mirror", stdin=subprocess.PIPE, user=True)
    yield
    said = "".join(process.communicate(timeout=120))
    assert not process.returncode, said


def start(lab, case, rounds, lane=0, seed=1, user=True):
    return lab.start(0, "twinrail-lifetime", "node1", case, lane, seed, rounds, user=user)


def finish(process):
    said = "".join(process.communicate(timeout=900))
    print(said, end="")
    assert not process.returncode and " rounds, and " in said, said
    return said


def shell(lab, script):
    return lab.on(0, "sh", "-ec", script).stdout


def await_nothing_held(lab):
    deadline = time.monotonic() + 60
    while True:
        module = json.loads(lab.on(0, "twinrail", "status", "--json").stdout)["module"]
        if not any(module[kind] for kind in ("domains", "regions", "rings", "channels")):
            return
        assert time.monotonic() < deadline, f"node0 still holds {module}"
        time.sleep(0.2)


def race_with_hot_plug(lab, rounds, seed):
    """Runs every case, several at once, while node0's NIC comes and goes."""
    chance, waiting, running, plugs = random.Random(seed), list(CASES), {}, 0
    with mirror(lab):
        while waiting or running:
            for lane in range(LANES):
                if lane in running and running[lane].poll() is not None:
                    finish(running.pop(lane))
                if waiting and lane not in running:
                    running[lane] = start(lab, waiting.pop(), rounds, lane, seed)
            time.sleep(chance.uniform(0.3, 2))
            lab.nic(0, "remove")
            lab.nic(0, "add")
            plugs += 1
            cluster.wait_until_ready(lab)
    print(f"{plugs} hot-plugs")
    await_nothing_held(lab)


@contextlib.contextmanager
def failing_slabs(lab, percent):
    """Only tasks that ask for it are failed."""
    lab.short_of_memory = True
    settings = {"verbose": 0, "ignore-gfp-wait": "N", "task-filter": "Y", "times": -1}
    script = "".join(f"echo {value} >{FAILSLAB}/{name};" for name, value in settings.items())
    shell(lab, f"{script} echo 0 >{FAILSLAB}/../fail_usercopy/verbose")
    shell(lab, f"echo {percent} >{FAILSLAB}/probability")
    yield
    shell(lab, f"echo 0 >{FAILSLAB}/probability")


@both_kernels
@pytest.mark.parametrize("case", CASES)
def test_a_process_cannot_hurt_the_kernel(lab, case, _kernel):
    with mirror(lab):
        finish(start(lab, case, 30 if case == "kill" else 8))
    await_nothing_held(lab)


@pytest.mark.parametrize(
    ("case", "rounds"),
    [
        ("calls", 2),
        ("netlink", 2),
        pytest.param("calls", 200, marks=SANITIZED),
        pytest.param("netlink", 10, marks=SANITIZED),
    ],
)
def test_nonsense_is_refused_or_harmless(lab, case, rounds):
    with mirror(lab):
        finish(start(lab, case, rounds, user=case != "netlink"))
    await_nothing_held(lab)


def test_one_user_can_neither_reach_nor_crowd_out_another(lab):
    with mirror(lab):
        finish(start(lab, "other-user", 1, user=False))
    await_nothing_held(lab)


@both_kernels
def test_nic_removal_may_race_them_all(lab, _kernel):
    race_with_hot_plug(lab, rounds=4, seed=2)


@sanitized
def test_each_allocation_of_each_call_may_fail(lab):
    with failing_slabs(lab, 0), mirror(lab):
        said = finish(start(lab, "inject", 1, user=False))
    assert sum(map(int, re.findall(r"(\d+) refusals", said))) > 40
    await_nothing_held(lab)


@contextlib.contextmanager
def starved(lab, threads):
    victims = f"$(grep -lE '^({threads})' /proc/*/task/*/comm || true)"
    mark = f"for name in {victims}; do echo %d >${{name%%/*}}/make-it-fail || true; done"
    shell(lab, mark % 1)
    yield
    shell(lab, mark % 0)


@sanitized
def test_a_job_heals_though_the_module_s_threads_run_short_of_memory(lab):
    """Not the daemon too: User-Mode Linux does not survive a failure inside fork()."""
    shell(lab, "echo >/proc/sys/kernel/modprobe")  # nor inside the exec of a worker's helper
    # Soft-RoCE shares the module's workers and passes no proof while they starve. Under the
    # sanitizers that can last longer than a channel waits by default.
    job = faults.Job.all_reduce(lab, "TWINRAIL_HEAL_MS=120000")
    for kind in faults.half_down, faults.cable_pull, faults.nic_replug:
        fault = kind(lab, 0, "a")
        with failing_slabs(lab, 5), starved(lab, "twinrail$|twr-reregister"):
            with starved(lab, "kworker/u"):
                fault.strike()
            # The kernel's workers never make up for an address that they could not add.
            fault.mend()
            with starved(lab, "kworker/u"):
                time.sleep(4)
        job.await_progress()
        cluster.wait_until_ready(lab)
    job.finish()


@sanitized
def test_each_allocation_of_loading_may_fail(lab):
    lab.on(0, "labctl", "daemon", "stop")
    script = """
import ctypes, itertools, os
libc, image = ctypes.CDLL(None), open(os.environ["TWINRAIL_MODULE"], "rb").read()
fd, refusals = os.open("/proc/self/fail-nth", os.O_RDWR), 0
for nth in itertools.count(1):
    libc.delete_module(b"twinrail", 0)
    libc.write(fd, b"%d" % nth, len(str(nth)))
    failed = libc.init_module(image, ctypes.c_ulong(len(image)), b"")
    left = ctypes.create_string_buffer(16)
    libc.pread(fd, left, 16, ctypes.c_long(0))
    while libc.write(fd, b"0", 1) != 1:
        pass
    refusals += failed != 0
    if not failed and left.value != b"0\\n":
        break
print(refusals)
"""
    with failing_slabs(lab, 0):
        assert int(lab.on(0, "python3", "-IS", "-c", script, timeout=600).stdout) > 10
    lab.on(0, "labctl", "daemon", "start")
    cluster.wait_until_ready(lab)


def kernel_kib(lab):
    shell(lab, "echo 3 >/proc/sys/vm/drop_caches; sleep 1")
    sizes = re.findall(r"(?:SUnreclaim|VmallocUsed): *(\d+)", shell(lab, "cat /proc/meminfo"))
    return sum(map(int, sizes))


@pytest.mark.parametrize("rounds", [100, pytest.param(1000, marks=pytest.mark.long)])
def test_creating_and_destroying_leaves_memory_flat(lab, rounds):
    """Each round allocates about 400 KiB."""
    with mirror(lab):
        finish(start(lab, "churn", 20))
        before = kernel_kib(lab)
        for process in [start(lab, "churn", rounds // LANES, lane) for lane in range(LANES)]:
            finish(process)
    await_nothing_held(lab)
    grown = kernel_kib(lab) - before
    print(f"{rounds} rounds: {grown} KiB")
    assert grown < 512


@pytest.mark.long
@pytest.mark.lab(kernel="64k", arch="arm64", debug=True, cpus=2)
def test_with_64k_pages_on_two_arm_cpus(lab):
    assert re.search(r"KernelPageSize: +64 kB", shell(lab, "cat /proc/self/smaps"))
    lab.on(0, "twinrail", "bench", "allreduce", "--sizes", "2,10K,300K")
    race_with_hot_plug(lab, rounds=3, seed=3)


@pytest.mark.long
@pytest.mark.lab(cpus=2, debug=True)
def test_on_two_cpus(lab):
    race_with_hot_plug(lab, rounds=6, seed=4)


@pytest.mark.long
@pytest.mark.lab(kernel=None, debug=False, memory=2048)
def test_ten_times_the_objects_take_no_more_than_ten_times_the_memory(lab):
    """It also prints the times, and a busy channel's rate alone and in the crowd.

    It is in QEMU, since User-Mode Linux takes more than linear time for a process's mappings.
    """

    def cost(channels, regions):
        ends = lab.each(lambda n: lab.on(n, "twinrail-scale", n, f"node{1 - n}", channels, regions))
        await_nothing_held(lab)
        print(channels, regions, ends[0].stdout, end="")
        return json.loads(ends[0].stdout)

    cost(640, 10000)  # the emulator pays for each path and each page once
    usual, tenfold = cost(64, 1000), cost(640, 10000)
    for kind in "channels_kib", "regions_kib":
        assert 0 < tenfold[kind] <= 11 * usual[kind] + 1024
