# SPDX-License-Identifier: MIT
"""A warning from nvcc fails a developer's build, and not an owner's."""

import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


@pytest.mark.slow
@pytest.mark.skipif(
    not (CHECKOUT / "build/lib/twinrail-nccl.so").exists(), reason="no CUDA Toolkit"
)
@pytest.mark.parametrize("werror", ["true", "false"])
def test_a_warning_fails_only_with_werror(werror, tmp_path):
    (tmp_path / "in.cu").write_text("__global__ void kernel() { int unused; }\n")
    argv = [CHECKOUT / "userspace/gpu/embed", NVCC, werror, CHECKOUT, "in.cu", "c", "d", "image"]
    ran = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "never referenced" in ran.stderr
    assert bool(ran.returncode) == (werror == "true")
