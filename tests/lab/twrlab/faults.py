# SPDX-License-Identifier: MIT
"""Jobs that check every byte, and the faults that strike them."""

import dataclasses
import itertools
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import cluster
from .host import build_dir
from .lab import Lab

PATIENCE_S = 40
_JOBS = itertools.count()


class Rank:
    """A program that uses tests/steady/pulse.h."""

    def __init__(self, lab: Lab, node: int, argv: Sequence[object]) -> None:
        self.process = lab.start(node, *argv, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.pulses: list[float] = []
        self.said: list[str] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if line == "pulse\n":
                self.pulses.append(time.monotonic())
            else:
                self.said.append(line.strip())

    def end(self) -> tuple[int, str]:
        status = self.process.wait(PATIENCE_S)
        self._reader.join()
        return status, "\n".join(self.said)


class Job:
    def __init__(self, ranks: Sequence[Rank]) -> None:
        self.ranks = ranks
        self.await_progress()

    @classmethod
    def all_reduce(cls, lab: Lab, *env: str, program: str = "twinrail-steady") -> "Job":
        words = ["env", *env, program, f"steady-{next(_JOBS)}"]
        return cls([Rank(lab, node, [*words, node, len(lab.nodes)]) for node in lab.nodes])

    @classmethod
    def packed(cls, lab: Lab) -> "Job":
        return cls.all_reduce(lab, program="twinrail-steady-packed")

    @classmethod
    def net_plugin(cls, lab: Lab) -> "Job":
        plugin = build_dir(lab.options.arch) / "lib/twinrail-net.so"
        words = ["twinrail-net-driver", plugin, Path(tempfile.mkdtemp(dir=lab.share))]
        return cls([Rank(lab, node, [*words, node, "12:steady"]) for node in (0, 1)])

    @classmethod
    def tagged(cls, lab: Lab) -> "Job":
        token = next(_JOBS)

        def argv(node: int) -> list[object]:
            backend = lab.options.backend_of(node)
            return ["twinrail-steady-tagged", backend, node, f"node{1 - node}", token]

        return cls([Rank(lab, node, argv(node)) for node in (0, 1)])

    def await_progress(self, pulses: int = 3) -> None:
        """Returns once it has made steps that began after this call."""
        goal, deadline = len(self.ranks[0].pulses) + pulses, time.monotonic() + PATIENCE_S
        while len(self.ranks[0].pulses) < goal:
            said = [rank.said for rank in self.ranks]
            assert all(rank.process.poll() is None for rank in self.ranks), f"it ended: {said}"
            assert time.monotonic() < deadline, f"it hangs: {said}"
            time.sleep(0.01)

    def longest_stall(self, since: float) -> float:
        times = [since, *(at for at in self.ranks[0].pulses if at > since)]
        return max(later - earlier for earlier, later in itertools.pairwise(times))

    def finish(self) -> None:
        assert self.ranks[0].process.stdin
        self.ranks[0].process.stdin.close()
        for rank in self.ranks:
            status, said = rank.end()
            assert not status and "done" in said, said


@dataclasses.dataclass(frozen=True)
class Fault:
    strike: Callable[[], object]
    mend: Callable[[], object]
    leaves_a_rail: bool


def _shell(lab: Lab, node: int, script: str) -> Callable[[], object]:
    return lambda: lab.on(node, "sh", "-c", script)


def half_down(lab: Lab, node: int, side: str) -> Fault:
    link = f"ip link set {lab.topology.half(node, 0, side).netdev}"
    return Fault(_shell(lab, node, f"{link} down"), _shell(lab, node, f"{link} up"), True)


def half_mute(lab: Lab, node: int, side: str) -> Fault:
    """It loses all that it sends, acknowledgements too, and nothing tells either node."""
    netdev = lab.topology.half(node, 0, side).netdev
    return Fault(
        _shell(lab, node, f"tc qdisc replace dev {netdev} root netem loss 100%"),
        _shell(lab, node, f"tc qdisc del dev {netdev} root"),
        True,
    )


def gid_change(lab: Lab, node: int, side: str) -> Fault:
    """A network manager gives a half another address, and later the first again."""
    half = lab.topology.half(node, 0, side)
    other = f"{half.address.rpartition('.')[0]}.{200 + node}"

    def move(old: str, new: str) -> Callable[[], object]:
        address = f"ip address {{}} {{}}/24 dev {half.netdev}".format
        return _shell(lab, node, f"{address('del', old)} && {address('add', new)}")

    return Fault(move(half.address, other), move(other, half.address), True)


def cable_pull(lab: Lab, node: int, side: str) -> Fault:
    """Of a node's two cables it pulls either, so that the job is driven from one to the other."""
    spare = lab.topology.name in ("dual", "ring")
    port = int(spare and side == "b")
    return Fault(lambda: lab.cable(node, port, "down"), lambda: lab.cable(node, port, "up"), spare)


def nic_replug(lab: Lab, node: int, _side: str) -> Fault:
    return Fault(lambda: lab.nic(node, "remove"), lambda: lab.nic(node, "add"), False)


Kind = Callable[[Lab, int, str], Fault]
KINDS: Sequence[Kind] = (half_down, half_mute, gid_change, cable_pull, nic_replug)


def endure(lab: Lab, job: Job, fault: Fault, chance: random.Random) -> float:
    """Returns how long the job stood still, from the fault or else from its end."""
    time.sleep(chance.uniform(0, 0.2))
    since = time.monotonic()
    fault.strike()
    if fault.leaves_a_rail:
        job.await_progress()
        stall = job.longest_stall(since)
        fault.mend()
    else:
        time.sleep(chance.uniform(0, 1))
        fault.mend()
        since = time.monotonic()
        job.await_progress()
        stall = job.longest_stall(since)
    cluster.wait_until_ready(lab)
    job.await_progress()
    return stall
