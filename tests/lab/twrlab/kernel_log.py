# SPDX-License-Identifier: MIT
"""Finds warnings and oopses in a kernel log. Pure."""

import re

_TROUBLE = re.compile(
    r"\bWARNING:|\bBUG\b|\bOops\b|\bCall [Tt]race:|Kernel panic|UBSAN:|KASAN:|cut here"
    r"|general protection fault|Unable to handle kernel|Internal error:|unreferenced object"
    r"|blocked for more than|detected stalls?\b|self-detected stall|pagealloc: .*(corrupt|error)"
)
_NO_MEMORY = re.compile(r"vmalloc error|page allocation failure")
_LINES_BEFORE, _LINES_AFTER = 3, 80


def trouble(log: str, short_of_memory: bool = False) -> str | None:
    """Returns the part of `log` around its first warning, if it has one.

    Where allocations are made to fail, the trace with which an allocator says so is none.
    """
    lines, excused = log.splitlines(), False
    for index, line in enumerate(lines):
        excused |= short_of_memory and bool(_NO_MEMORY.search(line))
        if excused and "call trace:" in line.lower():
            excused = False
        elif _TROUBLE.search(line):
            return "\n".join(lines[max(index - _LINES_BEFORE, 0) : index + _LINES_AFTER])
    return None
