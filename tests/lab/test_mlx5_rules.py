# SPDX-License-Identifier: MIT
"""What passes on soft-RoCE and would fail on a ConnectX, checked in the module itself.

The module is built with mlx5/rules.c in front of its verbs calls. It must break no rule, and each
mistake in tests/mistakes.py must be caught. docs/internals/architecture.md lists the rules.
"""

import random
import re
import shutil
import time

import pytest
import test_module
from mistakes import MISTAKES
from twrlab import cluster, faults, kit, module
from twrlab.host import CHECKOUT, this_host

pytestmark = pytest.mark.lab(bare=True)

TREE = CHECKOUT / "build/mlx5-rules"
PARAMETERS = "/sys/module/twinrail/parameters"
KBUILD = """
twinrail-y += module/rules.o
ccflags-y += -include $(src)/module/rules.h
CFLAGS_module/rules.o := -DTWR_RULES_IMPLEMENTATION
"""


def build(lab, mistake=None):
    """Builds the module behind the rules, with one mistake if given, and shares it."""
    shutil.rmtree(TREE / "module", ignore_errors=True)
    shutil.copytree(CHECKOUT / "module", TREE / "module")
    shutil.copytree(CHECKOUT / "tests/lab/mlx5", TREE / "module", dirs_exist_ok=True)
    (TREE / "Kbuild").write_text((CHECKOUT / "Kbuild").read_text() + KBUILD)
    if mistake:
        (TREE / mistake.file).write_text(mistake.source())
    built = module.build(kit.get_kernel(this_host(), lab.options.kernel, lab.options.arch), TREE)
    # The nodes cache what they have read, so each build has a name of its own.
    return shutil.copy(built, lab.share / f"twinrail-{time.monotonic_ns()}.ko")


def start(lab, modules, *parameters):
    def restart(node):
        lab.on(node, "labctl", "daemon", "stop")
        lab.on(node, "sh", "-c", "[ ! -e /sys/module/twinrail ] || rmmod twinrail; dmesg -C")
        lab.on(node, "insmod", modules[node], *(() if node else parameters))
        lab.on(node, "labctl", "daemon", "start")

    lab.each(restart)
    if not getattr(lab, "joined", False):
        lab.on(1, "twinrail", "join", lab.on(0, "twinrail", "invite").stdout.strip())
        lab.joined = True


def broken(lab, node):
    return set(re.findall(r"broke rule ([^:]+):", lab.on(node, "dmesg").stdout))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return found


def test_the_module_breaks_no_rule(lab):
    start(lab, [build(lab)] * 2)
    cluster.wait_until_ready(lab)
    lab.on(0, "twinrail", "bench", "allreduce", "--sizes", "2,10K,3M")
    job = faults.Job.all_reduce(lab)
    faults.endure(lab, job, faults.nic_replug(lab, 0, "a"), random.Random(1))
    job.finish()
    for node in lab.nodes:
        assert not broken(lab, node)
        assert int(lab.on(node, "cat", f"{PARAMETERS}/fullest").stdout) >= 2
        peer = [half for half in lab.topology.halves(1 - node) if half.port == 0]
        sent = re.findall(r"(\S+) sends to (\S+)", lab.on(node, "dmesg").stdout)
        assert set(sent) == {(half.device, half.mac) for half in peer}


@pytest.mark.parametrize("how", [1, 2], ids=["posts refused", "completions flushed"])
def test_a_nic_in_a_fatal_state_fails_the_job_by_name(lab, how):
    start(lab, [build(lab)] * 2)
    cluster.wait_until_ready(lab)
    lab.on(0, "sh", "-c", f"echo 1000 >{PARAMETERS}/heal_ms")
    job = lab.start(0, "twinrail", "bench", "link")
    assert eventually(lambda: int(lab.on(0, "cat", f"{PARAMETERS}/fullest").stdout) > 4)
    lab.on(0, "sh", "-c", f"echo {how} >{PARAMETERS}/fatal")
    _, said = job.communicate(timeout=120)
    assert job.returncode == 1
    assert re.search(r"roce\w+", said) and "node1" in said, said
    assert not broken(lab, 0)


def test_a_half_that_has_crashed_is_left_out_of_a_new_region(lab):
    start(lab, [build(lab)] * 2)
    cluster.wait_until_ready(lab)
    sender, receiver = test_module.start(lab, "late-region", heal_ms=30000)
    fault = faults.half_down(lab, 0, "a")
    fault.strike()
    lab.on(0, "sh", "-c", f"printf {lab.topology.half(0, 0, 'a').device} >{PARAMETERS}/crashed")
    time.sleep(1.5)  # the kernel may sit on the news of a link for a second
    print(file=sender.process.stdin, flush=True)
    assert (sender.result(), receiver.result()) == ("OK", "OK")
    fault.mend()


def test_nothing_is_registered_on_a_nic_whose_driver_is_still_probing(lab):
    """A process with no rail, a job that heals and the daemon's proofs all meet the new halves."""
    start(lab, [build(lab)] * 2)
    cluster.wait_until_ready(lab)
    job = faults.Job.all_reduce(lab)
    lab.on(0, "sh", "-c", f"echo 1000 >{PARAMETERS}/probe_ms")
    lab.nic(0, "remove")
    lab.nic(0, "add")
    lab.on(0, "twinrail-conformance", "kernel", 0, "node1", 1, "memory_that_cannot_be_pinned")
    cluster.wait_until_ready(lab)
    job.finish()
    assert not broken(lab, 0)


@pytest.mark.long
@pytest.mark.lab(kernel="7", cpus=2)
def test_the_poller_keeps_to_the_fast_core_on_linux_7(lab):
    lab.on(0, "insmod", build(lab))
    poller = "grep -lx twinrail /proc/*/comm | sed s/comm/status/ | xargs cat"
    assert eventually(lambda: "Cpus_allowed_list:\t1\n" in lab.on(0, "sh", "-c", poller).stdout)


def test_only_the_benchmark_of_it_asks_for_relaxed_ordering(lab):
    start(lab, [build(lab)] * 2)
    cluster.wait_until_ready(lab)
    lab.on(0, "twinrail", "bench", "link", "--relaxed", check=False)
    assert broken(lab, 0) | broken(lab, 1) == {"ordering"}


def test_too_little_inline_room_is_read_back_and_refused(lab):
    start(lab, [build(lab)] * 2, "inline_limit=32")
    assert eventually(lambda: "failed" in lab.on(0, "twinrail", "status", check=False).stdout)
    assert "sends to" not in lab.on(0, "dmesg").stdout
    assert not broken(lab, 0)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] * (i > 0))
        for i, name in enumerate(MISTAKES["module"])
    ],
)
def test_a_mistake_is_caught(lab, name):
    mistake = MISTAKES["module"][name]
    start(lab, [build(lab, mistake), lab.env["TWINRAIL_MODULE"]])
    assert eventually(lambda: broken(lab, 0)) == {mistake.sign}
