# SPDX-License-Identifier: MIT
"""A short, seeded run of each fuzzer. tests/fuzz/run NAME runs one for as long as you like."""

import re
import subprocess
from pathlib import Path

import pytest

RUN = Path(__file__).with_name("run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "runs", "edges"),
    [
        ("config", 30000, 120),
        ("daemon", 500, 945),
        ("packed", 20000, 68),
        ("ring", 500, 620),
        ("runtime", 5000, 200),
        ("wire", 500, 490),
    ],
)
def test_a_fuzzer_gets_far_and_finds_nothing(name, runs, edges):
    done = subprocess.run(
        [RUN, name, f"--runs={runs}"], capture_output=True, text=True, check=False
    )
    assert not done.returncode, done.stderr[-6000:]
    assert int(re.search(r"DONE\s+cov: (\d+)", done.stderr)[1]) > edges
