# SPDX-License-Identifier: MIT
"""The kernel's style check, taken from the distribution's kernel source package."""

from pathlib import Path

from . import source
from .host import CHECKOUT, Host, run

_IGNORED = (
    "PREFER_KERNEL_TYPES",  # the engine also builds outside the kernel
    "PREFER_DEFINED_ATTRIBUTE_MACRO",  # and so does the uapi
)


def check(host: Host, checkout: Path = CHECKOUT) -> None:
    sources = [file for file in checkout.glob("module/**/*.[ch]") if ".mod" not in file.suffixes]
    flags = ["--no-tree", "--terse", "--show-types", "--no-summary", "--ignore", ",".join(_IGNORED)]
    names = sorted(file.relative_to(checkout) for file in sources)
    run("perl", source.tree(host) / "scripts/checkpatch.pl", *flags, "--file", *names, cwd=checkout)
