# SPDX-License-Identifier: MIT
"""What the tests of `twinrail setup` share: looking at a node's network, and judging it."""

import ipaddress
import json
import time
from collections.abc import Callable
from typing import Any

from twrlab.lab import Lab

A, B, A1, B1 = HALVES = ("enp1s0f0np0", "enP2p1s0f0np0", "enp1s0f1np1", "enP2p1s0f1np1")

State = dict[str, tuple[bool, int, list[str]]]


def sh(lab: Lab, node: int, script: str, check: bool = True) -> str:
    return lab.on(node, "sh", "-ec", script, check=check, timeout=300).stdout


def until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def state(lab: Lab, node: int) -> State:
    """For each interface: whether it is up, its MTU, and its IPv4 addresses."""
    return {
        link["ifname"]: (
            "UP" in link["flags"],
            link["mtu"],
            [f"{a['local']}/{a['prefixlen']}" for a in link["addr_info"] if a["family"] == "inet"],
        )
        for link in json.loads(lab.on(node, "ip", "-json", "address").stdout)
    }


def states(lab: Lab) -> list[State]:
    return lab.each(lambda node: state(lab, node))


def status(lab: Lab, node: int) -> Any:
    return json.loads(lab.on(node, "twinrail", "status", "--json", check=False).stdout)


def rails_up(lab: Lab, node: int) -> dict[str, list[int]]:
    """The RDMA MTU of each rail that is up, by neighbour."""
    return {
        peer["name"]: [rail["mtu"] for rail in peer["rails"] if rail["state"] == "up"]
        for peer in status(lab, node)["peers"]
        if peer["joined"] and peer["rails"]
    }


def assert_sound(lab: Lab, neighbours: int = 1, rails: int = 2, mtu: int = 4096) -> None:
    """By the nodes' own word, not set-up's: every rail is up, and no two subnets overlap."""

    def check(node: int) -> None:
        assert list(rails_up(lab, node).values()) == [[mtu] * rails] * neighbours
        subnets = [
            ipaddress.ip_interface(address).network
            for _, _, addresses in state(lab, node).values()
            for address in addresses
        ]
        assert not [(a, b) for i, a in enumerate(subnets) for b in subnets[:i] if a.overlaps(b)]

    lab.each(check)
