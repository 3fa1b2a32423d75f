# SPDX-License-Identifier: MIT
"""Builds twinrail.ko for a lab kernel, out of tree, with every warning fatal."""

import hashlib
import os
import re
from pathlib import Path

from . import cache
from .host import CHECKOUT, LabError, run, say, search_path
from .kernel import Kernel


def _sources(checkout: Path) -> dict[Path, bytes]:
    files = [checkout / "Kbuild", *sorted((checkout / "module").rglob("*"))]
    # What an in-tree build left behind must not pass for ours.
    built = re.compile(r"\..*|.*\.(o|ko|mod|mod\.c)")
    return {
        file.relative_to(checkout): file.read_bytes()
        for file in files
        if file.is_file() and not built.fullmatch(file.name)
    }


def _mirror(checkout: Path, sources: dict[Path, bytes], folder: Path) -> None:
    """Makes `folder` hold `sources`, touching only what changed so that make does the least."""
    present = _sources(folder)
    for name in present.keys() - sources.keys():
        if name.suffix in (".c", ".h"):
            (folder / name).unlink()
    for name, content in sources.items():
        if present.get(name) != content:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            (folder / name).chmod((checkout / name).stat().st_mode | 0o200)


def complaints(output: str) -> list[str]:
    """Picks out what modpost, kernel-doc and sparse print without failing the build."""
    harmless = re.compile(r"warning: (the compiler|pahole version) differs")
    return [
        line
        for line in output.splitlines()
        if re.search(r"\b(warning|error):", line, re.IGNORECASE) and not harmless.search(line)
    ]


def _make(kernel: Kernel, folder: Path, *extra: str) -> str:
    output = run(
        *("make", f"-j{os.cpu_count()}", "-C", kernel.headers, f"M={folder}", "W=1"),
        *(
            "KCFLAGS=-Werror",
            "CONFIG_DEBUG_INFO_BTF_MODULES=",
            *kernel.make_flags,
            *extra,
            "modules",
        ),
        env={"PATH": f"{kernel.root}/usr/bin:{search_path()}"},
    )
    if found := complaints(output):
        # Without its objects the next build repeats the complaint.
        for file in folder.rglob("*.o"):
            file.unlink()
        raise LabError("\n".join([f"the module is not clean on {kernel.release}:", *found]))
    return output


def _folder(kernel: Kernel, checkout: Path) -> Path:
    return checkout / "build/lab" / kernel.release


def build(kernel: Kernel, checkout: Path = CHECKOUT) -> Path:
    """Returns twinrail.ko, building it only if a source changed."""
    folder = _folder(kernel, checkout)
    module, stamp = folder / "twinrail.ko", folder / "sources.sha256"
    with cache.locked(folder / "lock"):
        sources = _sources(checkout)
        digest = hashlib.sha256(repr((kernel, sources)).encode()).hexdigest()
        if not (module.exists() and stamp.exists() and stamp.read_text() == digest):
            say(f"building the module for {kernel.release}")
            stamp.unlink(missing_ok=True)
            _mirror(checkout, sources, folder)
            _make(kernel, folder)
            stamp.write_text(digest)
    return module


def check_with_sparse(kernel: Kernel, checkout: Path = CHECKOUT) -> None:
    build(kernel, checkout)
    folder = _folder(kernel, checkout)
    with cache.locked(folder / "lock"):
        output = _make(kernel, folder, "C=2")
    # Kbuild goes on without a sparse that it finds too old.
    if not re.search(r"^\s+CHECK\s", output, re.MULTILINE):
        raise LabError(f"sparse did not run on {kernel.release}:\n{output}")
