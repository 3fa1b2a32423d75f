# SPDX-License-Identifier: MIT
"""Builds our programs for the nodes, and fetches the root of nodes of another architecture."""

from pathlib import Path

from . import apt, bundle, cache, catalog
from .host import CHECKOUT, TRIPLETS, Host, build_dir, run

_ROOT_PACKAGES = (
    *("base-files", "bash", "dash", "coreutils", "diffutils", "findutils", "grep", "sed"),
    *("util-linux", "mount", "procps", "kmod", "iproute2", "busybox-static", "python3", "jq"),
    *("strace", "perftest", "ibverbs-utils", "ibverbs-providers"),
    *("libc6-dev", "libsodium-dev", "libmnl-dev", "libnl-3-dev", "libnl-route-3-dev"),
    *("libibverbs-dev", "libsystemd-dev", "libjson-c-dev", "libcmocka-dev"),
    *("libarchive-dev", "libmicrohttpd-dev", "libxxhash-dev"),
)
_CROSS_FILE = """[constants]
root = '{root}'
libraries = root / 'usr/lib/{triplet}'

[binaries]
c = ['{triplet}-gcc', '--sysroot=' + root]
ar = '{triplet}-ar'
strip = '{triplet}-strip'
pkgconfig = 'pkg-config'

[built-in options]
c_link_args = ['-Wl,-rpath-link,' + libraries]

[properties]
sys_root = root
pkg_config_libdir = [libraries / 'pkgconfig', root / 'usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = '{cpu}'
cpu = '{cpu}'
endian = 'little'
"""


def foreign_root(host: Host, arch: str, suite: str | None = None) -> Path:
    """A root file system for `arch`, which is also the sysroot to build against."""
    suites = catalog.with_later_suite(host, suite)

    def fill(root: Path) -> None:
        with apt.archive(host, suites, arch, root) as archive:
            archive.download_with_dependencies(_ROOT_PACKAGES)
            archive.unpack(root)
        triplet = TRIPLETS[arch]
        text = _CROSS_FILE.format(root=root, triplet=triplet, cpu=triplet.partition("-")[0])
        (root / "cross.ini").write_text(text)

    recipe = (_ROOT_PACKAGES, suites, _CROSS_FILE, str(cache.cache_dir()))
    return cache.entry(f"root-{arch}", recipe, fill)


def fetch_compiler(host: Host, package: str, suite: str) -> Path:
    """The folder of programs of a later release's gcc and binutils, which run on this one."""
    suites = catalog.with_later_suite(host, suite)

    def fill(root: Path) -> None:
        with apt.archive(host, suites, host.arch, root) as archive:
            archive.download_with_dependencies([package])
            archive.unpack(root)
        for pattern in ("bin/*", "libexec/gcc*/**/*"):
            bundle.wrap(root, (root / "usr").glob(pattern))

    return cache.entry(package, suites, fill) / "usr/bin"


def build(arch: str, sysroot: Path | None) -> None:
    """A cross build is for lab nodes, which have no GPU."""
    cross = [f"--cross-file={sysroot}/cross.ini", "-Dcuda=false"] if sysroot else []
    run(CHECKOUT / "scripts/build", build_dir(arch), *cross)
