# SPDX-License-Identifier: MIT
"""The bridge of tests/gpu/bridge, with the host's CPU in the GPU's place."""

import os
import subprocess
from pathlib import Path

import pytest

DECODE = Path(__file__).resolve().parents[1] / "gpu/bridge/decode"


@pytest.mark.lab(shared_ram=True)
def test_a_host_process_decodes_through_both_nodes_modules(lab):
    subprocess.run([DECODE, "cpu"], env={**os.environ, **lab.env}, check=True, timeout=400)
