# SPDX-License-Identifier: MIT
"""Finds warnings and oopses in a kernel log. Pure."""

import re

_TROUBLE = re.compile(
    r"\bWARNING:|\bBUG\b|\bOops\b|\bCall [Tt]race:|Kernel panic|UBSAN:|KASAN:|cut here"
    r"|general protection fault|Unable to handle kernel|Internal error:|unreferenced object"
    r"|blocked for more than|detected stalls?\b|self-detected stall|pagealloc: .*(corrupt|error)"
)
_LINES_BEFORE, _LINES_AFTER = 3, 80


def trouble(log: str) -> str | None:
    """Returns the part of `log` around its first warning, if it has one."""
    lines = log.splitlines()
    for index, line in enumerate(lines):
        if _TROUBLE.search(line):
            return "\n".join(lines[max(index - _LINES_BEFORE, 0) : index + _LINES_AFTER])
    return None
