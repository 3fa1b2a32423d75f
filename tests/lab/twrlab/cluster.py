# SPDX-License-Identifier: MIT
"""Turns bare nodes into a joined cluster, by the commands that an owner would run."""

import json
import time
from collections.abc import Mapping
from typing import Any

from .host import LabError
from .lab import Lab

_READY_SECONDS = 120


def missing(status: Mapping[str, Any], rails: Mapping[int, int]) -> list[str]:
    """Names the neighbours that `twinrail status` does not show joined with all rails up."""
    up = {
        peer["name"]: sum(rail["state"] == "up" for rail in peer["rails"])
        for peer in status.get("peers", [])
        if peer["joined"]
    }
    return [f"node{peer}" for peer, count in rails.items() if up.get(f"node{peer}", 0) < count]


def _wait_for_rails(lab: Lab, node: int) -> None:
    deadline = time.monotonic() + _READY_SECONDS
    while True:
        status = lab.on(node, "twinrail", "status", "--json", check=False)
        try:
            late = missing(json.loads(status.stdout), lab.topology.rails(node))
        except json.JSONDecodeError:
            late = ["its daemon"]
        if not late:
            return
        if time.monotonic() > deadline:
            said = status.stdout + status.stderr
            raise LabError(f"node{node} is still waiting for {', '.join(late)}:\n{said}")
        time.sleep(0.2)


def wait_until_ready(lab: Lab) -> None:
    """Returns once every node has all its rails up to every neighbour."""
    lab.each(lambda node: _wait_for_rails(lab, node))


def rename(lab: Lab, node: int, name: str, shown: str) -> None:
    """Gives `node` a new host name, and waits until node0's status holds `shown`."""
    lab.on(node, "hostname", name)
    deadline = time.monotonic() + 40
    while shown not in lab.on(0, "twinrail", "status").stdout:
        if time.monotonic() >= deadline:
            raise LabError(f"node0 has not heard of {name}")
        time.sleep(0.2)


def form(lab: Lab) -> None:
    try:
        lab.each(lambda node: lab.on(node, "labctl", "start", lab.options.backend_of(node)))
        for node in lab.nodes[1:] or [None]:
            token = lab.on(0, "twinrail", "invite").stdout.strip()
            if node:
                lab.on(node, "twinrail", "join", token)
        wait_until_ready(lab)
    except LabError as error:
        raise LabError(f"{error}\n{lab.daemon_logs()}".rstrip()) from None
