# SPDX-License-Identifier: MIT
"""What passes on soft-RoCE and would fail on a ConnectX, checked in the verbs backend.

A rank is linked with mlx5/verbs_rules.c in front of its verbs calls. It must break no rule, and
each deliberate mistake below must be caught.
"""

import re
import subprocess
import time

import pytest
from mistakes import MISTAKES
from test_daemon_lab import CLIENT, eventually
from twrlab.host import CHECKOUT, build_dir

pytestmark = pytest.mark.lab(backend="verbs")

FOLDERS = ("userspace/include", "module/uapi", "module", "userspace", "userspace/lib/verbs")


def build(lab, mistake=None):
    """Links the test client behind the rules, with one mistake if given, and shares it."""
    program = lab.share / f"rank-{time.monotonic_ns()}"
    sources = [CHECKOUT / "tests/unit/daemon/client.c", CHECKOUT / "tests/lab/mlx5/verbs_rules.c"]
    if mistake:
        sources.append(program.with_suffix(".c"))
        sources[-1].write_text(mistake.source())
    library = build_dir(lab.options.arch) / "meson/libtwinrail-internal.a"
    flags = ["-D_GNU_SOURCE", "-pthread", *(f"-I{CHECKOUT / folder}" for folder in FOLDERS)]
    subprocess.run(["cc", *flags, *sources, library, "-lm", "-o", program], check=True)
    return program


def start(lab, program, *variables):
    """Checked all-reduces, with node0's rank behind the rules, until the returned file exists."""
    stop = lab.share / f"stop-{time.monotonic_ns()}"
    ranks = [
        lab.start(0, "env", *variables, program, "reduce", 0, stop),
        lab.start(1, CLIENT, "reduce", 1, stop),
    ]
    return stop, ranks


def sent(lab):
    return lab.on(0, "cat", "/sys/class/net/enp1s0f0np0/statistics/tx_packets").stdout


def await_traffic(lab):
    before = int(sent(lab))
    eventually(lambda: int(sent(lab)) > before + 200, True)


def test_no_rule_is_broken_and_a_job_outlives_a_nic_that_fails(lab):
    fatal = lab.share / "fatal"
    stop, ranks = start(lab, build(lab), f"RULES_FATAL={fatal}")
    assert ranks[0].stdout.readline() == "0\n", ranks[0].stderr.read()
    for _ in range(2):
        lab.on(0, "touch", fatal)
        eventually(fatal.exists, False)
        await_traffic(lab)
    stop.touch()
    for rank in ranks:
        assert (rank.communicate(timeout=60)[1], rank.returncode) == ("", 0)


def test_too_little_inline_room_is_read_back_and_refused(lab):
    _, ranks = start(lab, build(lab), "RULES_INLINE=32")
    said = ranks[0].communicate(timeout=60)[1]
    assert "not supported" in said and "broke rule" not in said


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] * (i > 0))
        for i, name in enumerate(MISTAKES["verbs"])
    ],
)
def test_a_mistake_is_caught(lab, name):
    mistake = MISTAKES["verbs"][name]
    _, ranks = start(lab, build(lab, mistake))
    assert re.findall(r"broke rule ([^:]+):", ranks[0].communicate(timeout=60)[1]) == [mistake.sign]
