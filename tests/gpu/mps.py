# SPDX-License-Identifier: MIT
"""Without MPS, processes take turns on the GPU, at milliseconds a collective."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

MPS = "nvidia-cuda-mps-control"


@contextlib.contextmanager
def private_mps(folder: Path) -> Iterator[None]:
    os.environ |= dict.fromkeys(("CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"), str(folder))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # or the daemon would outlive us
    subprocess.run([MPS, "-d"], check=True)
    try:
        yield
    finally:
        subprocess.run([MPS], input=b"quit\n", timeout=30, check=True)
