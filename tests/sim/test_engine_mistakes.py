# SPDX-License-Identifier: MIT
"""The fake NIC in tests/sim must catch an engine that breaks one of mlx5's rules."""

import shutil
import subprocess

import pytest
from mistakes import MISTAKES
from twrlab.host import CHECKOUT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", MISTAKES["fake NIC"])
def test_a_mistake_in_the_engine_is_caught(tmp_path, name):
    mistake = MISTAKES["fake NIC"][name]
    suite, case = mistake.sign.split()
    shutil.copytree(CHECKOUT / "module", tmp_path / "module")
    source = tmp_path / mistake.file
    source.write_text(mistake.source())

    sim, program = CHECKOUT / "tests/sim", tmp_path / "test"
    sources = [*source.parent.glob("*.c"), sim / "fabric.c", sim / f"test_{suite}.c"]
    flags = ["-D_GNU_SOURCE", f"-I{tmp_path}/module"]
    subprocess.run(["cc", *flags, *sources, "-lcmocka", "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True, timeout=120, check=False)
    assert f"[  FAILED  ] {case}" in result.stdout + result.stderr
