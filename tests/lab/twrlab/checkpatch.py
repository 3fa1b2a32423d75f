# SPDX-License-Identifier: MIT
"""The kernel's style check, taken from the distribution's kernel source package."""

import shutil
from pathlib import Path

from . import apt, cache, catalog
from .host import CHECKOUT, Host, run

_FILES = ("checkpatch.pl", "spelling.txt", "const_structs.checkpatch")
_IGNORED = (
    "PREFER_KERNEL_TYPES",  # the engine also builds outside the kernel
    "PREFER_DEFINED_ATTRIBUTE_MACRO",  # and so does the uapi
)


def _fetch(host: Host) -> Path:
    package, suites = catalog.kernel_source_package(host)

    def fill(root: Path) -> None:
        with apt.archive(host, suites, host.arch, root) as archive:
            archive.download([package])
            archive.unpack(root / "package")
        tarball = next(root.glob(f"package/usr/src/{package}.tar.*"))
        members = [f"{package}/scripts/{name}" for name in _FILES]
        run("tar", "-xf", tarball, "--occurrence", "--strip-components=2", *members, cwd=root)
        shutil.rmtree(root / "package")

    return cache.entry("checkpatch", (package, _FILES), fill) / _FILES[0]


def check(host: Host, checkout: Path = CHECKOUT) -> None:
    sources = [file for file in checkout.glob("module/**/*.[ch]") if ".mod" not in file.suffixes]
    flags = ["--no-tree", "--terse", "--show-types", "--no-summary", "--ignore", ",".join(_IGNORED)]
    names = sorted(file.relative_to(checkout) for file in sources)
    run("perl", _fetch(host), *flags, "--file", *names, cwd=checkout)
