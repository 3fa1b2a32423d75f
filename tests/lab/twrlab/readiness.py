# SPDX-License-Identifier: MIT
"""How soon a cluster can be used, and what its daemons cost at rest."""

import argparse
import re
import statistics
import time
from collections.abc import Callable

from .cluster import wait_until_ready
from .lab import Lab
from .options import Options
from .session import open_lab

_NODES = 8
_DOWN_SECONDS = 1
_REST_SECONDS = 3


def meet(lab: Lab) -> None:
    """A rank on every node. They are granted once the rails between all neighbours are proved."""
    job = f"ready-{time.monotonic_ns()}"
    count = len(lab.nodes)
    lab.each(lambda node: lab.on(node, "twr-test-client", "claim", job, node, count, 60_000))


def _seconds_until_usable(lab: Lab, cause: Callable[[], object]) -> float:
    start = time.monotonic()
    cause()
    meet(lab)
    seconds = time.monotonic() - start
    wait_until_ready(lab)
    return seconds


def _link_up(lab: Lab) -> float:
    lab.cable(0, 0, "down")
    time.sleep(_DOWN_SECONDS)
    return _seconds_until_usable(lab, lambda: lab.cable(0, 0, "up"))


def _cold_start(lab: Lab) -> float:
    """With the module loaded afresh, so that no rail is adopted."""
    script = f"labctl daemon stop && busybox rmmod twinrail && busybox insmod {_module(lab)}"
    lab.each(lambda node: lab.on(node, "sh", "-c", script))
    return _seconds_until_usable(
        lab, lambda: lab.each(lambda node: lab.on(node, "labctl", "daemon", "start"))
    )


def _module(lab: Lab) -> str:
    return str(lab.env["TWINRAIL_MODULE"])


def resident_mib(lab: Lab, node: int) -> float:
    status = lab.on(node, "sh", "-c", "cat /proc/$(cat /run/twinraild.pid)/status").stdout
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def _report(name: str, samples: list[float], unit: str, target: float) -> bool:
    met = max(samples) <= target
    figures = f"{statistics.median(samples):>8.2f}{max(samples):>8.2f}{target:>8}"
    print(f"{name:<40}{figures} {unit:<4}{'met' if met else 'MISSED'}", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", default="uml", help="the lab's kernel (uml)")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="N")
    flags = parser.parse_args()
    print(f"{'':<40}{'median':>8}{'worst':>8}{'target':>8}")
    with open_lab(Options(kernel=flags.kernel)) as lab:
        met = _report("pair, from link-up", [_link_up(lab) for _ in range(flags.rounds)], "s", 2)
    for topology in ("ring", "switch"):
        options = Options(kernel=flags.kernel, nodes=_NODES, topology=topology, memory=512)
        with open_lab(options) as lab:
            name = f"{topology} of {_NODES}"
            starts = [_cold_start(lab) for _ in range(flags.rounds)]
            met &= _report(f"{name}, from the daemons' start", starts, "s", 15)
            time.sleep(_REST_SECONDS)
            sizes = [resident_mib(lab, node) for node in lab.nodes]
            met &= _report(f"{name}, an idle daemon's resident set", sizes, "MiB", 10)
    return 0 if met else 1
