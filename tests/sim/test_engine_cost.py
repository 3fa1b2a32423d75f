# SPDX-License-Identifier: MIT
"""The lab cannot judge latency, so the hot path is held to a count of instructions instead."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

COUNT_PUT = Path(__file__).resolve().parents[2] / "build/tests/bin/count-put"
PUTS = 1000

pytestmark = pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")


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


@pytest.mark.parametrize(("length", "doorbells"), [(64, 1), (10240, 1), (4096, 8), (4096, 17)])
def test_a_small_put_is_posted_within_400_instructions(tmp_path, length, doorbells):
    assert 100 < instructions(tmp_path, length, doorbells) <= 400
