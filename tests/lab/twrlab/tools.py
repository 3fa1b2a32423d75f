# SPDX-License-Identifier: MIT
"""Gives nodes iptables, ufw, Docker and iperf3, none of which the host installs."""

from .docker import unpacked
from .host import run
from .lab import Lab

_FIREWALLS = (
    *("iptables", "libxtables12", "libip4tc2", "libip6tc2", "libnetfilter-conntrack3"),
    *("libnfnetlink0", "ufw", "docker.io", "containerd", "runc"),
)
_INSTALL = """tar -xf "$LAB_SHARE/firewalls.tar" -C / --skip-old-files --keep-directory-symlink
ldconfig; cp /usr/share/ufw/ufw.conf /usr/share/ufw/iptables/*.rules /etc/ufw
for name in iptables iptables-restore ip6tables ip6tables-restore; do
    ln -s xtables-nft-multi /usr/sbin/$name
done"""
_DOCKERD = """systemd-run containerd; until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
systemd-run --service-type=notify -p TimeoutStartSec=200 dockerd --storage-driver vfs"""


def install_firewalls(lab: Lab) -> None:
    """For nodes with an installed system."""
    root = unpacked("firewalls", _FIREWALLS)
    run("tar", "-C", root, "-cf", lab.share / "firewalls.tar", "--exclude=usr/bin/docker*", ".")
    lab.each(lambda node: lab.on(node, "sh", "-ec", _INSTALL, timeout=300))


def start_dockerd(lab: Lab, node: int) -> None:
    """With its bridge and its iptables rules, unlike twrlab.docker's."""
    lab.on(node, "sh", "-ec", _DOCKERD, timeout=300)


def iperf3() -> list[str]:
    """The command, for nodes that see the host's files."""
    root = unpacked("iperf3", ("iperf3", "libiperf0", "libsctp1"))
    libraries = next(root.glob("usr/lib/*-linux-gnu"))
    return ["env", f"LD_LIBRARY_PATH={libraries}", str(root / "usr/bin/iperf3")]
