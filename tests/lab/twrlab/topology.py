# SPDX-License-Identifier: MIT
"""Cables, names and addresses. Pure."""

from dataclasses import dataclass
from typing import NamedTuple

from .host import LabError

MAX_NODES = 8
TOPOLOGIES = ("pair", "dual", "ring", "switch")
PORTS = (0, 1)
SIDES = ("a", "b")


class End(NamedTuple):
    node: int
    port: int


# The ports that hear each other: two on a cable, all on a switch, one where nothing is plugged in.
Segment = tuple[End, ...]


@dataclass(frozen=True)
class Half:
    node: int
    port: int
    side: str
    segment: int

    @property
    def _function(self) -> str:
        return f"{'P2' if self.side == 'b' else ''}p1s0f{self.port}"

    @property
    def netdev(self) -> str:
        return f"en{self._function}np{self.port}"

    @property
    def device(self) -> str:
        return f"roce{self._function}"

    @property
    def mac(self) -> str:
        return f"02:74:77:00:{self.node:02x}:{4 * SIDES.index(self.side) + self.port:02x}"

    @property
    def address(self) -> str:
        return f"10.{self.segment + 1}.{SIDES.index(self.side)}.{self.node + 1}"


class Topology:
    def __init__(self, name: str | None, nodes: int | None) -> None:
        self.nodes = nodes if nodes is not None else 3 if name in ("ring", "switch") else 2
        self.name = name or ("pair" if self.nodes == 2 else "switch")
        if not 1 <= self.nodes <= MAX_NODES:
            raise LabError(f"a lab has 1 to {MAX_NODES} nodes, not {self.nodes}")
        if self.name in ("pair", "dual") and self.nodes != 2:
            raise LabError(f"the {self.name} topology has 2 nodes, not {self.nodes}")
        if self.name == "ring" and self.nodes < 2:
            raise LabError("a ring needs at least 2 nodes")
        everyone = range(self.nodes)
        layouts: dict[str, list[Segment]] = {
            "pair": [(End(0, 0), End(1, 0))],
            "dual": [(End(0, port), End(1, port)) for port in PORTS],
            "ring": [(End(node, 0), End((node + 1) % self.nodes, 1)) for node in everyone],
            "switch": [tuple(End(node, 0) for node in everyone)],
        }
        self.cabled = layouts[self.name]
        ends = [End(node, port) for node in everyone for port in PORTS]
        self.empty = [end for end in ends if not any(end in cable for cable in self.cabled)]
        self._segments = [*self.cabled, *((end,) for end in self.empty)]

    def _segment(self, end: End) -> int:
        return next(index for index, ends in enumerate(self._segments) if end in ends)

    def half(self, node: int, port: int, side: str) -> Half:
        return Half(node, port, side, self._segment(End(node, port)))

    def halves(self, node: int) -> list[Half]:
        return [self.half(node, port, side) for port in PORTS for side in SIDES]

    def cable_ends(self, end: End) -> Segment:
        """The ports that lose their link when the cable at `end` is pulled."""
        if end in self.empty:
            raise LabError(f"node{end.node} has no cable in port {end.port} in a {self.name}")
        return (end,) if self.name == "switch" else self._segments[self._segment(end)]

    def rails(self, node: int) -> dict[int, int]:
        """How many rails `node` has to each of its neighbours."""
        rails: dict[int, int] = {}
        for cable in self.cabled:
            if any(end.node == node for end in cable):
                for peer in (end.node for end in cable if end.node != node):
                    rails[peer] = rails.get(peer, 0) + len(SIDES)
        return rails
