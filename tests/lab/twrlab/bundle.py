# SPDX-License-Identifier: MIT
"""Lets unpacked programs run in place on their own libc, with no chroot and no privilege."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from .host import TRIPLETS, native_arch

_LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}
_WRAPPER = """#!/bin/sh
self=$(readlink -f "$0")
lib=${{self%/*}}/{libraries}
exec "$lib/{loader}" --library-path "$lib" --argv0 "$0" "$self.elf" "$@"
"""


def loader_name() -> str:
    return _LOADERS[native_arch()]


def library_dir(root: Path) -> Path:
    return root / "usr/lib" / TRIPLETS[native_arch()]


def _is_dynamic_program(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1024)
    return head.startswith(b"\x7fELF") and f"/{loader_name()}".encode() in head


def wrap(root: Path, paths: Iterable[Path]) -> None:
    """Replaces each program among `paths` by a script that starts it with `root`'s loader."""
    for path in [path for path in paths if _is_dynamic_program(path)]:
        path.rename(f"{path}.elf")
        libraries = shlex.quote(os.path.relpath(library_dir(root), path.parent))
        path.write_text(_WRAPPER.format(libraries=libraries, loader=loader_name()))
        path.chmod(0o755)
