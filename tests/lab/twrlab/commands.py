# SPDX-License-Identifier: MIT
"""Checks the words of `on`, `cable`, `nic`, `rate` and `reboot`. Pure."""

import re
from collections.abc import Sequence

USAGE = {
    "on": "[--user] N COMMAND...",
    "cable": "N 0|1 up|down",
    "nic": "N remove|add",
    "rate": "N 0|1 a|b MBIT",
    "reboot": "N [cut]",
}
_PATTERNS = {
    "on": r"(--user\0)?(?P<node>[0-9]+)\0.+",
    "cable": r"(?P<node>[0-9]+)\0[01]\0(up|down)",
    "nic": r"(?P<node>[0-9]+)\0(remove|add)",
    "rate": r"(?P<node>[0-9]+)\0[01]\0[ab]\0[1-9][0-9]*",
    "reboot": r"(?P<node>[0-9]+)(\0cut)?",
}


def complaint(name: str, words: Sequence[str], nodes: int) -> str | None:
    match = re.fullmatch(_PATTERNS[name], "\0".join(words), re.DOTALL)
    if not match:
        return f"usage: {name} {USAGE[name]}"
    if int(match["node"]) >= nodes:
        return f"{name}: there is no node {match['node']}: this lab has nodes 0 to {nodes - 1}"
    return None
