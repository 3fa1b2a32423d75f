# SPDX-License-Identifier: MIT
"""A rank ends by _exit() straight after its last call, and the others still get its data."""

import secrets
import subprocess
import time

import pytest
from test_collective import assert_passed, run_ranks
from twrlab.cluster import wait_until_ready

# Even nodes have the module, and odd ones verbs. The last node of a job is the one that exits.
pytestmark = pytest.mark.lab(topology="ring", nodes=4, backend="kernel,verbs", rate=20)
EACH_BACKEND = pytest.mark.parametrize(
    "pair", [(1, 0), pytest.param((0, 1), marks=pytest.mark.long)], ids=["kernel", "verbs"]
)


@pytest.mark.parametrize("scenario", ["exits", "exits-large", "exits-sending"])
@pytest.mark.parametrize("pair", [(1, 0), (0, 1), (2, 0), (3, 1)], ids=str)
def test_on_a_slow_cable_and_over_a_relay(lab, pair, scenario):
    assert_passed(run_ranks(lab, scenario, order=pair))


@pytest.mark.parametrize("order", [(1, 2, 3, 0), (0, 1, 2, 3), (0, 2, 1)], ids=str)
def test_what_it_has_to_pass_on_is_not_lost(lab, order):
    assert_passed(run_ranks(lab, "exits", order=order))


def await_cue(lab, pair):
    """Returns the ranks once the first has sent its part. The second waits for a line."""
    words = ["twr-test-ranks", "--job", secrets.token_hex(8), "--cued", "exits", "--rank"]
    ranks = [
        lab.start(node, *words, rank, user=True, stdin=subprocess.PIPE)
        for rank, node in enumerate(pair)
    ]
    assert ranks[1].stdout.readline() == "ready\n"
    time.sleep(1)
    return ranks


def cue(rank):
    rank.stdin.write("\n")
    rank.stdin.flush()


def finish(ranks):
    outputs = ["".join(rank.communicate(timeout=60)) for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], outputs


def test_on_verbs_with_no_daemon(lab):
    ranks = await_cue(lab, (0, 1))
    lab.on(1, "labctl", "daemon", "stop")
    cue(ranks[1])
    finish(ranks)
    lab.on(1, "labctl", "daemon", "start")
    wait_until_ready(lab)


@EACH_BACKEND
def test_the_call_waits_for_a_channel_that_is_healing(lab, pair):
    ranks = await_cue(lab, pair)
    for port in (0, 1):
        lab.cable(pair[1], port, "down")
    time.sleep(1)
    cue(ranks[1])
    time.sleep(2)
    assert ranks[1].poll() is None
    for port in (0, 1):
        lab.cable(pair[1], port, "up")
    finish(ranks)
    wait_until_ready(lab)
