# SPDX-License-Identifier: MIT
"""Every collective at 100 MB and 1 GiB against the reference, on the CPU executor."""

import os
import subprocess
from pathlib import Path

import pytest

RANKS = Path(__file__).resolve().parents[2] / "build/tests/bin/twr-test-ranks"


@pytest.mark.long
@pytest.mark.parametrize(
    ("cabling", "ranks"),
    [*(("switch", n) for n in (2, 3, 4, 5, 6, 8)), ("ring", 4), ("ring", 5), ("line", 3)],
)
def test_a_gibibyte_comes_out_right(cabling, ranks):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < (ranks + 2) << 30:
        pytest.skip(f"needs {ranks + 2} GiB of memory")
    command = [RANKS, "--cabling", cabling, "--ranks", str(ranks), "huge"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert (done.returncode, done.stdout) == (0, "huge: passed\n"), done.stderr


@pytest.mark.long
def test_an_ordered_sum_on_a_ring_has_a_small_ones_bits_at_any_size():
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 6 << 30:
        pytest.skip("needs 6 GiB of memory")
    command = [RANKS, "--cabling", "ring", "--ranks", "4", "--algo", "ordered", "small", "huge"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
