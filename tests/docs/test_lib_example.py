# SPDX-License-Identifier: MIT
"""The example in docs/api/channels.md builds and runs as the page says."""

import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def block(language):
    return re.search(
        rf"```{language}\n(.*?)```", (CHECKOUT / "docs/api/channels.md").read_text(), re.S
    )[1]


def test_the_example_delivers_both_halves(tmp_path):
    (tmp_path / "example.c").write_text(block("c"))
    (tmp_path / "build").symlink_to(CHECKOUT / "build")
    script = block("sh") + "wait $!\n"
    ran = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "half A, half B\n", "")
