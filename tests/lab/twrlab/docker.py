# SPDX-License-Identifier: MIT
"""Starts a real Docker engine and an ssh server on QEMU nodes. The host installs neither."""

from collections.abc import Sequence
from pathlib import Path

from . import apt, cache, catalog
from .host import LAB, native_arch, run, this_host
from .lab import Lab

_PROGRAMS = (
    *("docker.io", "containerd", "runc", "libdevmapper1.02.1", "libseccomp2"),
    *("openssh-server", "openssh-client", "libwrap0", "libnsl2"),
)
_IMAGE = ("bash", "libc6", "libstdc++6", "busybox-static")


def unpacked(name: str, packages: Sequence[str], with_dependencies: bool = False) -> Path:
    def fill(root: Path) -> None:
        with apt.archive(this_host(), catalog.base_suites(this_host()), native_arch(), root) as got:
            (got.download_with_dependencies if with_dependencies else got.download)(packages)
            got.unpack(root)

    return cache.entry(name, (packages, native_arch()), fill)


def _pack_image(file: Path) -> None:
    """The engine copies an image whole for each container, so this one is small."""
    root = unpacked("docker-image", _IMAGE, with_dependencies=True)
    left_out = (f"--exclude={name}" for name in ("share", "gconv", "./.complete"))
    run("tar", "-C", root, "-cf", file, *left_out, ".")


def _way(lab: Lab, node: int, other: int) -> str:
    """Over the first half. A node of a ring that is no neighbour is reached through one that is."""
    if lab.topology.name != "ring" or (other + 1) % len(lab.nodes) == node:
        return f"Host node{other}\nHostName {lab.address(other, 0, 'a')}\n"
    before = (other - 1) % len(lab.nodes)
    jump = f"ProxyJump node{before}\n" if before != node else ""
    return f"Host node{other}\nHostName {lab.address(other, 1, 'a')}\n{jump}"


def start_ssh(lab: Lab) -> None:
    """Root can then ssh to each node by its name. User-Mode Linux will do for this."""
    programs = unpacked("docker", _PROGRAMS)
    run(programs / "usr/bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.share / "key")

    def prepare(node: int) -> None:
        config = "".join(_way(lab, node, other) for other in lab.nodes if other != node)
        lab.on(node, LAB / "guest/start-ssh", programs, input=config)

    lab.each(prepare)


def start(lab: Lab) -> None:
    """Every node then has ssh, and the image `job`."""
    start_ssh(lab)
    _pack_image(lab.share / "image.tar")
    hosts = "".join(f"{lab.address(node, 0, 'a')} node{node}\n" for node in lab.nodes)
    lab.each(lambda node: lab.on(node, LAB / "guest/start-docker", input=hosts, timeout=600))
