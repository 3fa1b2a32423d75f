# SPDX-License-Identifier: MIT
"""A distribution kernel, unpacked in the cache: its image, modules and headers."""

import lzma
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import apt, bundle, cache, catalog
from .host import TRIPLETS, Host, LabError, native_arch, run

# Loaded at boot. One that a kernel has built in, or does without, is passed over.
_BOOT_MODULES = (
    "virtio_pci",
    "virtio_console",
    "virtio_net",
    "9pnet_virtio",
    "9p",
    "overlay",
    "sch_tbf",
    "crc32_generic",
    "rdma_rxe",
)
# No node has the hardware or file systems for these, and indexing them is slow.
_UNUSED_MODULES = re.compile(
    r"sound|drivers/(?!infiniband|virtio|char|net$|net/)[^/]+|drivers/net/[^/.]+"
    r"|drivers/infiniband/(hw|ulp)|fs/(?!9p|netfs|fscache|overlayfs|configfs|fuse)[^/]+"
)


@dataclass(frozen=True)
class Kernel:
    root: Path
    arch: str
    flags: tuple[str, ...] = ()  # what its own build told Kbuild

    @property
    def make_flags(self) -> list[str]:
        cross = [] if self.arch == native_arch() else [f"CROSS_COMPILE={TRIPLETS[self.arch]}-"]
        return [*cross, *self.flags]

    @property
    def modules(self) -> Path:
        return next((self.root / "usr/lib/modules").iterdir())

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def image(self) -> Path:
        beside_modules = self.modules / "vmlinuz"
        in_boot = self.root / f"boot/vmlinuz-{self.release}"
        return beside_modules if beside_modules.exists() else in_boot

    @property
    def headers(self) -> Path:
        return self.root / f"usr/src/linux-headers-{self.release}"

    @property
    def boot_modules(self) -> Path:
        """Uncompressed modules whose names sort in the order of loading."""
        return self.root / "boot-modules"


def load_order(modules_dep: str, wanted: tuple[str, ...]) -> list[str]:
    """Lists the files of the `wanted` modules, each after those that it needs."""
    chains = {}
    for line in modules_dep.splitlines():
        file, _, needs = line.partition(":")
        name = Path(file).name.partition(".")[0].replace("-", "_")
        chains[name] = [*reversed(needs.split()), file]
    return list(dict.fromkeys(file for name in wanted for file in chains.get(name, [])))


def decompress(source: Path, target: Path) -> None:
    if source.suffix == ".zst":
        run("zstd", "--decompress", "--quiet", source, "-o", target)
    else:
        data = source.read_bytes()
        target.write_bytes(lzma.decompress(data) if source.suffix == ".xz" else data)


def _prepare_modules(kernel: Kernel) -> None:
    tree = kernel.modules / "kernel"
    for folder in [path for path in tree.rglob("*") if path.is_dir()]:
        if _UNUSED_MODULES.fullmatch(str(folder.relative_to(tree))):
            shutil.rmtree(folder, ignore_errors=True)
    run("depmod", "--basedir", kernel.root, kernel.release)
    files = load_order((kernel.modules / "modules.dep").read_text(), _BOOT_MODULES)
    if not any("rdma_rxe" in file for file in files):
        raise LabError(f"kernel {kernel.release} has no soft-RoCE module (rdma_rxe)")
    kernel.boot_modules.mkdir()
    for index, file in enumerate(files):
        name = Path(file).name.partition(".")[0]
        decompress(kernel.modules / file, kernel.boot_modules / f"{index:02}-{name}.ko")


def _prepare_headers(kernel: Kernel, own_toolchain: bool) -> None:
    makefile = kernel.headers / "Makefile"
    if not makefile.is_symlink():
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{kernel.root}/usr/src/"))
    if own_toolchain:
        for pattern in ("bin/*", "libexec/gcc/**/*", "lib/linux-kbuild-*/**/*"):
            bundle.wrap(kernel.root, (kernel.root / "usr").glob(pattern))


def fetch(host: Host, version: str | None, arch: str) -> Kernel:
    source = catalog.kernel_source(host, version, arch)

    def fill(root: Path) -> None:
        with apt.archive(host, source.suites, arch, root) as archive:
            if source.toolchain:
                archive.download_with_dependencies(source.toolchain)
            names = set(archive.names("linux-"))
            archive.download(catalog.kernel_packages(source, host.arch, names))
            archive.unpack(root)
        _prepare_modules(Kernel(root, arch))
        _prepare_headers(Kernel(root, arch), bool(source.toolchain))

    # The headers' Makefile names the folder that it is in, so a moved cache is fetched again.
    recipe = (source, _BOOT_MODULES, _UNUSED_MODULES.pattern, str(cache.cache_dir()))
    return Kernel(cache.entry(f"linux-{source.series}-{arch}", recipe, fill), arch)
