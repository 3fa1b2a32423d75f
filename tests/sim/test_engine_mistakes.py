# SPDX-License-Identifier: MIT
"""The fake NIC in tests/sim must catch an engine that breaks one of mlx5's rules."""

import shutil
import subprocess

import pytest
from twrlab.host import CHECKOUT

pytestmark = pytest.mark.slow
MISTAKES = {
    "signals: one rail announces the other's data": (
        "put.c",
        "twr_wr_signal(words, !striped,",
        "twr_wr_signal(words, true,",
        "put",
        "no_signal_comes_before_its_data",
    ),
    "signals: set with every slice": (
        "put.c",
        "false, length, final)",
        "false, length, true)",
        "put",
        "one_rail_sets_both_words",
    ),
    "other buffers: one half's key on both": (
        "put.c",
        "keys[rail->half].lkey",
        "keys[rail->channel->first->half].lkey",
        "put",
        "both_rails_carry_half",
    ),
    "full send queue: unsignalled writes are not counted": (
        "internal.h",
        "rail->used_slots + TWR_ENG_CHAIN <=",
        "rail->tail - rail->head <",
        "put",
        "a_full_send_queue_waits",
    ),
    "time-outs: no liveness writes": (
        "watch.c",
        "if (due && twr_rail_idle(rail))",
        "if (false)",
        "channel",
        "an_end_that_only_receives_finds_a_broken_rail",
    ),
    "fatal error: a refused post goes unnoticed": (
        "internal.h",
        "post(rail, chain, count))",
        "post(rail, chain, count) > 0)",
        "channel",
        "a_dead_nic_ends_the_channel_and_frees_its_sources",
    ),
    "fatal error: flushed completions go unnoticed": (
        "rail.c",
        "int count = rail->ops->poll(rail);",
        "int count = rail->ops->poll(rail); count *= count > 0;",
        "channel",
        "a_dead_nic_ends_the_channel_and_frees_its_sources",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_the_engine_is_caught(tmp_path, mistake):
    name, right, wrong, suite, case = MISTAKES[mistake]
    shutil.copytree(CHECKOUT / "module", tmp_path / "module")
    source = tmp_path / "module/engine" / name
    assert source.read_text().count(right) == 1, f"{name} no longer says {right!r} once"
    source.write_text(source.read_text().replace(right, wrong))

    sim, program = CHECKOUT / "tests/sim", tmp_path / "test"
    sources = [*source.parent.glob("*.c"), sim / "fabric.c", sim / f"test_{suite}.c"]
    flags = ["-D_GNU_SOURCE", f"-I{tmp_path}/module"]
    subprocess.run(["cc", *flags, *sources, "-lcmocka", "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True, timeout=120, check=False)
    assert f"[  FAILED  ] {case}" in result.stdout + result.stderr
