# SPDX-License-Identifier: MIT
"""The lab cannot judge latency, so the hot path is held to a count of instructions instead."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

COUNT_PUT = Path(__file__).resolve().parents[2] / "build/tests/bin/count-put"
PUTS = 1000

pytestmark = pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")

# Length, doorbells, and the counts on x86-64 with gcc 12 of an engine that could not heal: from
# the doorbell to the post, and to the put's being done.
CASES = [(64, 1, 334, 785), (10240, 1, 352, 961), (4096, 8, 379, 851), (4096, 17, 368, 853)]


def instructions(folder, *words):
    profile = folder / "profile"
    callgrind = ["valgrind", "--tool=callgrind", "--collect-atstart=no", "--quiet"]
    subprocess.run(
        [*callgrind, f"--callgrind-out-file={profile}", COUNT_PUT, *map(str, words)],
        check=True,
    )
    annotate = ["callgrind_annotate", "--auto=no", "--threshold=100", profile]
    report = subprocess.run(annotate, check=True, capture_output=True, text=True).stdout
    # The rest is the program switching the counting on and off.
    costs = re.findall(r"^\s*([\d,]+) \(.*module/engine/", report, re.MULTILINE)
    return sum(int(cost.replace(",", "")) for cost in costs) / PUTS


def is_reference_compiler():
    version = subprocess.run(["cc", "-dumpversion"], check=True, capture_output=True, text=True)
    return platform.machine() == "x86_64" and version.stdout.strip() == "12"


@pytest.mark.parametrize(("length", "doorbells"), [case[:2] for case in CASES])
def test_a_small_put_is_posted_within_400_instructions(tmp_path, length, doorbells):
    assert 100 < instructions(tmp_path, length, doorbells) <= 400


@pytest.mark.slow
@pytest.mark.parametrize(("length", "doorbells", "to_post", "to_done"), CASES)
def test_healing_costs_a_put_five_percent_at_most(tmp_path, length, doorbells, to_post, to_done):
    if not is_reference_compiler():
        pytest.skip("the counts without healing are gcc 12's, on x86-64")
    assert instructions(tmp_path, length, doorbells) <= 1.05 * to_post
    assert to_post < instructions(tmp_path, length, doorbells, "whole") <= 1.05 * to_done
