# SPDX-License-Identifier: MIT
"""Twinrail's packages, for the tests that install them."""

import os
from pathlib import Path

from .host import CHECKOUT, run

NAMES = ("twinrail-dkms", "libtwinrail0", "libtwinrail-dev", "twinrail")
_FOLDER = CHECKOUT / "build/deb"
_SOURCES = ("Kbuild", "dkms.conf", "meson*", "scripts/deb")
_SOURCE_FOLDERS = ("debian", "examples", "man", "module", "packaging", "udev", "userspace")


def _found(arch: str) -> dict[str, Path]:
    debs = [*_FOLDER.glob(f"*_{arch}.deb"), *_FOLDER.glob("*_all.deb")]
    return {deb.name.partition("_")[0]: deb for deb in debs}


def build(arch: str) -> dict[str, Path]:
    """The packages by name, built only if a source is newer than they are."""
    patterns = (*_SOURCES, *(f"{folder}/**/*" for folder in _SOURCE_FOLDERS))
    newest = max(file.stat().st_mtime for pattern in patterns for file in CHECKOUT.glob(pattern))
    debs = _found(arch)
    if set(debs) != set(NAMES) or any(deb.stat().st_mtime < newest for deb in debs.values()):
        run("make", "-C", CHECKOUT, "deb", f"ARCHS={arch}")
        for deb in _found(arch).values():
            os.utime(deb, (newest + 1, newest + 1))  # a source may have changed during the build
    return _found(arch)


def next_version(deb: Path, folder: Path) -> Path:
    """The same package under a later version, to upgrade to."""
    tree, version = folder / deb.stem, run("dpkg-deb", "--field", deb, "Version").strip()
    run("dpkg-deb", "--raw-extract", deb, tree)
    control = tree / "DEBIAN/control"
    control.write_text(control.read_text().replace(version, f"{version}+next"))
    run("dpkg-deb", "--build", "--root-owner-group", "-Znone", tree, folder / deb.name)
    return folder / deb.name
