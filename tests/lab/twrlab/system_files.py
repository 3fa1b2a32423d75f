# SPDX-License-Identifier: MIT
"""The files that make one installed system a particular node. Pure."""

from collections.abc import Mapping, Sequence

from .topology import Half

MANAGEMENT = "enP7s7"

_AGENT_UNIT = """[Unit]
Description=The lab's agent
DefaultDependencies=no
After=multi-user.target

[Service]
ExecStart=/run/lab/bin/labctl boot
Environment={environment}
IgnoreSIGPIPE=no
LimitMEMLOCK=infinity
TasksMax=infinity
OOMPolicy=continue
StandardError=tty
TTYPath=/dev/console
"""
# The system's own services start in half the time without their sandboxes.
_UNCONFINED = "[Service]\n" + "".join(
    f"{name}=\n"
    for name in (
        *("SystemCallFilter", "SystemCallArchitectures", "RestrictAddressFamilies"),
        *("DeviceAllow", "IPAddressDeny"),
    )
)
_UNCONFINED += "".join(
    f"{name}=no\n"
    for name in (
        *("LockPersonality", "MemoryDenyWriteExecute", "RestrictNamespaces", "RestrictRealtime"),
        *("RestrictSUIDSGID", "ProtectClock", "ProtectControlGroups", "ProtectHome"),
        *("ProtectHostname", "ProtectKernelLogs", "ProtectKernelModules", "ProtectSystem"),
    )
)
_TRIGGER = """[Service]
ExecStart=
ExecStart=udevadm trigger -c add -s net -s block -s infiniband_verbs -s virtio-ports
"""
# Each half answers ARP for its own address alone, or both rails would end on one half.
_SYSCTL = "net.ipv4.conf.all.arp_ignore = 1\nnet.ipv4.conf.all.arp_announce = 2\n"


def management_mac(node: int) -> str:
    return f"02:74:77:01:{node:02x}:00"


def management_address(node: int) -> str:
    return f"192.168.1.{10 + node}"


def _netplan(interfaces: Mapping[str, str]) -> str:
    entries = "".join(f"    {name}: {{{settings}}}\n" for name, settings in interfaces.items())
    return f"network:\n  version: 2\n  ethernets:\n{entries}"


def first_boot(halves: Sequence[Half], nodes: int) -> dict[str, str]:
    """What an owner would have written. A test may change it, and the change survives a reboot."""
    node = halves[0].node
    hosts = "".join(f"{management_address(other)} node{other}\n" for other in range(nodes))
    management = {MANAGEMENT: f"addresses: [{management_address(node)}/24]"}
    return {
        "etc/hostname": f"node{node}\n",
        "etc/hosts": f"127.0.0.1 localhost\n{hosts}",
        "etc/machine-id": f"{0x7477 << 112 | node + 1:032x}\n",
        "etc/netplan/10-management.yaml": _netplan(management),
        "etc/netplan/40-cx7.yaml": _netplan(
            {half.netdev: f"addresses: [{half.address}/24], mtu: 9000" for half in halves}
        ),
    }


def every_boot(halves: Sequence[Half], environment: Mapping[str, str]) -> dict[str, str]:
    """What stands in for the hardware, and the agent."""
    match = 'SUBSYSTEM=="net", ACTION=="add", ATTR{{address}}=="{}", NAME="{}"'
    rules = [match.format(management_mac(halves[0].node), MANAGEMENT)]
    rules += [
        f"{match.format(half.mac, half.netdev)}, "
        f'RUN+="/bin/rdma link add {half.device} type rxe netdev {half.netdev}"'
        for half in halves
    ]
    words = " ".join(f'"{name}={value}"' for name, value in environment.items())
    return {
        "run/udev/rules.d/10-lab.rules": "\n".join([*rules, ""]),
        "run/udev/rules.d/60-rdma-persistent-naming.rules": "",
        "run/systemd/system/systemd-udev-trigger.service.d/lab.conf": _TRIGGER,
        **{
            f"run/systemd/system/systemd-{name}.service.d/lab.conf": _UNCONFINED
            for name in ("journald", "networkd", "udevd")
        },
        "run/sysctl.d/lab.conf": _SYSCTL,
        "run/tmpfiles.d/lab.conf": "d /tmp 1777\n",
        "run/systemd/system/lab-agent.service": _AGENT_UNIT.format(
            environment=words.replace("%", "%%")
        ),
    }
