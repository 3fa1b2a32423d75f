# SPDX-License-Identifier: MIT
"""The collectives against what shaped links allow, with a lab for each cabling."""

import argparse
import json
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .host import LabError, say
from .lab import Lab
from .options import Options
from .session import open_lab
from .topology import SIDES

# Cabling, nodes, and a half's Mbit/s: so low that two host cores carry all the nodes with ease.
_CASES = {
    "pair": ("pair", 2, 30),
    "switch4": ("switch", 4, 30),
    "switch8": ("switch", 8, 15),
    "ring3": ("ring", 3, 20),
    "ring4": ("ring", 4, 20),
    "ring8": ("ring", 8, 10),
    "beside": ("pair", 2, 50),
}
_SHARE = 0.85
_PACKED_SHARE = 1.25
# The most that the engine lets a channel's bulk have in flight, on both halves together.
WINDOW_BYTES = 512 << 10


@dataclass(frozen=True)
class Row:
    name: str
    measured: float
    allowed: float
    unit: str
    target: float
    at_most: bool = False

    def __str__(self) -> str:
        ratio = self.measured / self.allowed
        met = ratio <= self.target if self.at_most else ratio >= self.target
        figures = f"{self.measured:>7.1f} of {self.allowed:>5.1f} {self.unit:<6}"
        bound = f"{'<=' if self.at_most else '>='} {self.target:.2f}"
        return f"{self.name:<36}{figures}{ratio:>6.2f} {bound}  {'met' if met else 'MISSED'}"


def _bulk(lab: Lab, name: str, words: list[str], allowed: float, target: float = _SHARE) -> Row:
    collective = words[0]
    report = lab.on(0, "twinrail", "bench", *words, "--json", timeout=600)
    (row,) = json.loads(report.stdout)["rows"]
    if row["wrong"]:
        raise LabError(f"{collective} gave {row['wrong']} wrong results")
    name = f"{name}: {collective}, {row['algo']}"
    return Row(name, row["busbw_mbit_s"], allowed, "Mbit/s", target)


def _beside(lab: Lab, link: float) -> Iterator[Row]:
    job = secrets.token_hex(8)
    ranks = lab.each(lambda node: lab.on(node, "twr-bench-beside", job, node, timeout=600))
    alone, *waits = (float(us) / 1e3 for us in ranks[0].stdout.split())
    chunk_ms = WINDOW_BYTES * 8 / link / 1e3
    for name, wait in zip(("median", "worst"), waits, strict=True):
        yield Row(f"10 KiB beside bulk, {name} wait", wait - alone, chunk_ms, "ms", 1, True)


def measure(case: str, kernel: str, backend: str, size: str, fill: Path | None) -> list[Row]:
    topology, nodes, rate = _CASES[case]
    link = len(SIDES) * rate
    name = f"{topology} of {nodes}"
    say(f"{name}, each half shaped to {rate} Mbit/s")
    options = Options(topology=topology, nodes=nodes, rate=rate, kernel=kernel, backend=backend)
    with open_lab(options) as lab:
        if case == "beside":
            return list(_beside(lab, link))
        ports = 2 if topology == "ring" else 1
        if fill:
            shared = shutil.copy(fill, lab.share / "fill.bf16")
            words = ["allreduce", "--sizes", size, "--pack", "always", "--fill", str(shared)]
            return [_bulk(lab, name, words, ports * link, _PACKED_SHARE)]
        return [
            _bulk(lab, name, ["allreduce", "--sizes", size], ports * link),
            _bulk(lab, name, ["broadcast", "--sizes", size], link),
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(_CASES))
    parser.add_argument("--size", default="8M")
    parser.add_argument("--fill", type=Path, help="time packed all-reduces of this bf16 instead")
    parser.add_argument("--kernel", default="uml")
    parser.add_argument("--backend", default="kernel", choices=["kernel", "verbs"])
    args = parser.parse_args()
    if unknown := set(args.cases) - _CASES.keys():
        parser.error(f"no case {min(unknown)}; choose from {', '.join(_CASES)}")
    print(f"Emulated nodes on soft-RoCE, {args.backend} backend, {args.size} messages\n")
    for case in args.cases or _CASES:
        rows = measure(case, args.kernel, args.backend, args.size, args.fill)
        print(*rows, sep="\n", flush=True)
    return 0
