# SPDX-License-Identifier: MIT
"""What the NCCL front must do, as cases for the stand-ins and for a GPU, which has no pytest."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

RANK = Path(__file__).with_name("front_rank.py")


@dataclass
class Case:
    scenario: str
    counts: tuple[tuple[int, int], ...] = ()  # served and forwarded, by rank
    says: tuple[str | None, ...] = (None, None)  # a rank's one line besides those; one per rank
    statuses: tuple[int, ...] = ()  # zero if left out
    last_rank_has: dict[str, str] = field(default_factory=dict)
    all_have: dict[str, str] = field(default_factory=dict)


def both(value):
    return (value, value)


NO_MODULE = {"TWINRAIL_BACKEND": "kernel"}
STRICT = {"TWINRAIL_STRICT": "1"}
CANNOT = r"rank 1 on \S+ cannot use Twinrail: .*twinrail"
DIED = r"rank 1 on \S+ died"

CASES = {
    "routes": Case("routes", both((24, 3))),
    "scatters": Case("scatters", both((2, 0))),
    "gathers": Case("gathers", both((3, 1))),
    "groups": Case("groups", both((2, 6))),
    "streams": Case("streams", both((4, 6))),
    "non-blocking": Case("without_blocking", both((7, 9))),
    "made-in-a-group": Case("made_together", both((3, 0))),
    "split": Case("splits", ((2, 0), (2, 1), (3, 0)), (None,) * 3),
    "shrink": Case("shrinks", ((2, 0), (0, 0), (2, 0)), ("(.*aborted.*)?", None, "(.*aborted.*)?")),
    "abort": Case("aborts", says=(None, r"rank 0 on \S+ aborted its communicator")),
    "abort-while-making": Case("aborts_early"),
    "dead-peer": Case("collects_a_death", says=(DIED + "[^;]*", None)),
    "dead-peer-ignored": Case(
        "ignores_a_death", says=(DIED + ".*has not asked.*", None), statuses=(1, 0)
    ),
    "counts-differ": Case("disagrees", says=both("ranks disagree: .*count [12].*count [12].*")),
    "one-rank-cannot": Case(
        "one_sum", both((0, 1)), both(f"all calls go to NCCL: {CANNOT}.*"), last_rank_has=NO_MODULE
    ),
    "strict": Case("one_sum", both((1, 0)), all_have=STRICT),
    "strict-and-one-cannot": Case(
        "is_refused",
        says=both(f"TWINRAIL_STRICT forbids .*{CANNOT}.*"),
        last_rank_has=NO_MODULE,
        all_have=STRICT,
    ),
    "settings-differ": Case(
        "is_refused",
        says=both(".*TWINRAIL_STRICT differs between rank 0 on .* and rank 1 on .*"),
        last_rank_has=STRICT,
    ),
    "empty-variable": Case(
        "is_refused",
        says=both(r"rank 1 on \S+: TWINRAIL_NCCL is empty; give it a value or unset it"),
        last_rank_has={"TWINRAIL_NCCL": ""},
    ),
}


def run_ranks(commands, folder, timeout=90):
    """Runs (argv, variables) pairs at once, and gives each one's status and output."""
    logs = [folder / f"rank{rank}.log" for rank in range(len(commands))]
    processes = []
    try:
        for log, (argv, variables) in zip(logs, commands, strict=True):
            with log.open("w") as out:
                streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
                environment = os.environ | variables
                processes.append(subprocess.Popen(argv, env=environment, cwd=folder, **streams))
        for process in processes:
            process.wait(timeout)
    except subprocess.TimeoutExpired:
        pass
    finally:
        for process in processes:
            process.kill()
    return [(process.wait(), log.read_text()) for process, log in zip(processes, logs, strict=True)]


def counts_in(output):
    found = re.findall(r"^twinrail: front: served (\d+), forwarded (\d+)", output, re.M)
    return tuple(map(int, found[-1])) if found else None


def check(case, folder, variables, timeout=90):
    ranks = len(case.says)
    commands = [
        (
            [sys.executable, str(RANK), case.scenario, str(rank), str(ranks)],
            {"TWINRAIL_BACKEND": "local", "TWINRAIL_LOG": "1", "NCCL_HOSTID": f"host{rank}"}
            | variables
            | case.all_have
            | (case.last_rank_has if rank == ranks - 1 else {}),
        )
        for rank in range(ranks)
    ]
    ends = run_ranks(commands, folder, timeout)
    story = "".join(f"\nrank {rank}, status {end[0]}:\n{end[1]}" for rank, end in enumerate(ends))
    assert tuple(status for status, _ in ends) == (case.statuses or (0,) * ranks), story
    assert "a wrong token" not in story, story
    for (_, output), says in zip(ends, case.says, strict=True):
        lines = re.findall(r"^twinrail: (?!\w+: served \d)(.*)", output, re.M)
        assert re.fullmatch(says or "", "\n".join(lines)), story
    if case.counts:
        assert tuple(counts_in(output) for _, output in ends) == case.counts, story
