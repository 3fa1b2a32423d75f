# SPDX-License-Identifier: MIT
"""The distribution's kernel source, and the kernels that the lab builds from it."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from . import apt, cache, catalog
from .host import LAB, Host, LabError, run, say
from .kernel import Kernel

# A third of the tree, which nothing here builds or configures.
_LEFT_OUT = ("drivers/gpu/drm/amd/include", "Documentation/devicetree", "tools/perf")


def tree(host: Host) -> Path:
    package, suites = catalog.kernel_source_package(host)

    def fill(root: Path) -> None:
        with apt.archive(host, suites, host.arch, root) as archive:
            archive.download([package])
            archive.unpack(root / "package")
        tarball = next(root.glob(f"package/usr/src/{package}.tar.*"))
        left_out = [f"--exclude={package}/{folder}" for folder in _LEFT_OUT]
        run("tar", "-xf", tarball, "--no-same-owner", *left_out, cwd=root)
        shutil.rmtree(root / "package")

    return cache.entry("source", (package, _LEFT_OUT), fill) / package


def _settings(fragments: Iterable[str]) -> list[str]:
    texts = ((LAB / "config" / name).read_text() for name in fragments)
    return [line for text in texts for line in re.findall(r"^CONFIG_.*", text, re.MULTILINE)]


def build(host: Host, name: str, arch: str) -> Kernel:
    flavour = catalog.flavour(host, name, arch)
    settings = _settings(flavour.fragments)
    flags = (f"ARCH={flavour.kbuild_arch}", f"LOCALVERSION=-{name}")
    source = tree(host)

    def fill(root: Path) -> None:
        say(f"building the {name} kernel, once; this takes some minutes")
        kernel, folder, wanted = Kernel(root, arch, flags), root / "build", root / "wanted"
        make = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(source), f"O={folder}"]
        make += kernel.make_flags
        wanted.write_text("\n".join([*settings, ""]))
        run(*make, f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig")
        if refused := set(settings) - set((folder / ".config").read_text().splitlines()):
            raise LabError(f"the {name} kernel cannot have {', '.join(sorted(refused))}")
        run(*make, Path(flavour.image).name, "modules")
        release = (folder / "include/config/kernel.release").read_text().strip()
        (root / "usr/lib/modules" / release).mkdir(parents=True)
        shutil.copy(folder / flavour.image, kernel.modules / "vmlinuz")
        kernel.boot_modules.mkdir()
        kernel.headers.parent.mkdir()
        kernel.headers.symlink_to("../../build")
        for file in folder.rglob("*.o"):
            file.unlink()

    return Kernel(cache.entry(f"linux-{name}", (settings, flags, str(source)), fill), arch, flags)
