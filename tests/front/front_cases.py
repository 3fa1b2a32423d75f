# SPDX-License-Identifier: MIT
"""What the NCCL front must do, as cases for the stand-ins and for a GPU, which has no pytest."""

import itertools
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

RANK = Path(__file__).with_name("front_rank.py")


@dataclass
class Case:
    scenario: str
    counts: tuple[tuple[int, int] | None, ...] = ()  # served and forwarded, by rank
    says: tuple[str | None, ...] = (None, None)  # a rank's one line besides those; one per rank
    statuses: tuple[int, ...] = ()  # zero if left out
    networks: str = "twinrail"  # each that NCCL has used on the first rank, in order
    first_rank_has: dict[str, str] = field(default_factory=dict)
    last_rank_has: dict[str, str] = field(default_factory=dict)
    all_have: dict[str, str] = field(default_factory=dict)


def both(value):
    return (value, value)


NO_MODULE = {"TWINRAIL_BACKEND": "kernel"}
STRICT = {"TWINRAIL_STRICT": "1"}
TREE = {"NCCL_ALGO": "allreduce:tree"}
RING = {"TWINRAIL_LOCAL_CABLING": "ring"}
CANNOT = r"rank 1 on \S+ cannot use Twinrail: .*twinrail"
LEFT = "all calls go to NCCL: "
ALONE = "a communicator of one rank .* is left to NCCL"
DIED = r"rank 1 on \S+ died"

CASES = {
    "routes": Case("routes", both((26, 1))),
    "scatters": Case("scatters", both((2, 0))),
    "gathers": Case("gathers", both((4, 0))),
    "uneven": Case("uneven", both((16, 0))),
    "relays": Case("relays", both((8, 0))),
    "uneven-of-three": Case("uneven", ((24, 0),) * 3, (None,) * 3),
    "uneven-on-a-ring": Case("uneven", ((32, 0),) * 4, (None,) * 4, all_have=RING),
    "groups": Case("groups", both((2, 6))),
    "streams": Case("streams", both((4, 6))),
    "non-blocking": Case("without_blocking", both((7, 9))),
    "made-in-a-group": Case("made_together", both((3, 0))),
    "split": Case("splits", ((2, 0), (2, 1), (3, 0)), (None,) * 3),
    "shrink-apart": Case("shrinks_apart", ((1, 0),) * 4, (None,) * 4),
    "shrink-twice": Case("shrinks_twice", ((2, 0), (1, 0), (1, 0)), (None,) * 3),
    "algorithm-chosen": Case("one_sum", ((1, 0),) * 3, (None,) * 3, all_have=TREE),
    "shrink": Case("shrinks", ((2, 0), (0, 0), (2, 0)), ("(.*aborted.*)?", None, "(.*aborted.*)?")),
    "abort": Case("aborts", says=(None, r"rank 0 on \S+ aborted its communicator")),
    "abort-while-making": Case(
        "aborts_early",
        says=(LEFT + "a rank has ended, or came later .*", None),
        networks="Socket",
        all_have={"FAKE_HURRY": "60"},
    ),
    "late": Case("comes_late", both((1, 0)), all_have={"FAKE_HURRY": "1"}),
    "killed": Case("is_killed", both((1, 0)), statuses=(-15, -9)),
    "alone": Case("alone", ((0, 1),), (ALONE,), networks="Socket"),
    "alone-at-first": Case("starts_alone", both((1, 1)), both(ALONE), networks="Socket twinrail"),
    "last-rank-lacks-it": Case(
        "one_sum",
        ((0, 1), None),
        (LEFT + "a rank runs without Twinrail.*", None),
        networks="Socket",
        last_rank_has={"LD_PRELOAD": ""},
    ),
    "first-rank-has-it-disabled": Case(
        "one_sum",
        (None, (0, 1)),
        (None, LEFT + "a communicator's id was made without Twinrail.*"),
        networks="Socket",
        first_rank_has={"TWINRAIL_DISABLE": "1"},
    ),
    "one-rank-no-longer-can": Case(
        "loses_twinrail", both((1, 11)), both(f"{LEFT}{CANNOT}.*"), networks="twinrail Socket"
    ),
    "dead-peer": Case("collects_a_death", says=(DIED + "[^;]*", None)),
    "dead-peer-ignored": Case(
        "ignores_a_death", says=(DIED + ".*has not asked.*", None), statuses=(1, 0)
    ),
    "counts-differ": Case("disagrees", says=both("ranks disagree: .*count [12].*count [12].*")),
    "one-rank-cannot": Case(
        "one_sum",
        both((0, 1)),
        both(f"{LEFT}{CANNOT}.*"),
        networks="Socket",
        last_rank_has=NO_MODULE,
    ),
    "cabling-unknown": Case(
        "one_sum",
        both((0, 1)),
        both(LEFT + ".*TWINRAIL_LOCAL_CABLING: 'star' is not switch, ring or line"),
        networks="Socket",
        all_have={"TWINRAIL_LOCAL_CABLING": "star"},
    ),
    "strict": Case("one_sum", both((1, 0)), all_have=STRICT),
    "strict-and-one-cannot": Case(
        "is_refused",
        networks="",
        says=both(f"TWINRAIL_STRICT forbids .*{CANNOT}.*"),
        last_rank_has=NO_MODULE,
        all_have=STRICT,
    ),
    "settings-differ": Case(
        "is_refused",
        networks="",
        says=both(".*TWINRAIL_STRICT differs between rank 0 on .* and rank 1 on .*"),
        last_rank_has=STRICT,
    ),
    "empty-variable": Case(
        "is_refused",
        networks="",
        says=both(r"rank 1 on \S+: TWINRAIL_NCCL is empty; give it a value or unset it"),
        last_rank_has={"TWINRAIL_NCCL": ""},
    ),
}


def run_rank(command, folder, timeout):
    """Reads to the end of the output, where a killed rank's last line comes."""
    argv, variables = command
    environment = {
        name: value for name, value in (os.environ | variables).items() if value is not None
    }
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, env=environment, cwd=folder, text=True, **streams) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            output, _ = process.communicate()
    return process.returncode, output


def run_ranks(commands, folder, timeout=90):
    """Runs (argv, variables) pairs at once, and gives each one's status and output."""
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: run_rank(command, folder, timeout), commands))


def counts_in(output):
    found = re.findall(r"^twinrail: front: served (\d+), forwarded (\d+)", output, re.M)
    assert len(found) <= 1, output
    return tuple(map(int, found[0])) if found else None


def networks_in(output):
    used = re.findall(r"NCCL INFO Using network (\S+)", output)
    return " ".join(name for name, _ in itertools.groupby(used))


def check(case, folder, variables, timeout=90):
    ranks = len(case.says)
    commands = [
        (
            [sys.executable, str(RANK), case.scenario, str(rank), str(ranks)],
            {"TWINRAIL_BACKEND": "local", "TWINRAIL_LOG": "1", "NCCL_HOSTID": f"host{rank}"}
            | {"NCCL_NET": "Socket", "NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT"}
            | variables
            | case.all_have
            | (case.first_rank_has if rank == 0 else {})
            | (case.last_rank_has if rank == ranks - 1 else {}),
        )
        for rank in range(ranks)
    ]
    ends = run_ranks(commands, folder, timeout)
    story = "".join(f"\nrank {rank}, status {end[0]}:\n{end[1]}" for rank, end in enumerate(ends))
    assert tuple(status for status, _ in ends) == (case.statuses or (0,) * ranks), story
    assert "a wrong token" not in story, story
    for (_, output), says in zip(ends, case.says, strict=True):
        lines = re.findall(r"^twinrail(?:-net)?: (?!\w+: served \d)(.*)", output, re.M)
        assert re.fullmatch(says or "", "\n".join(lines)), story
    assert networks_in(ends[0][1]) == case.networks, story
    if case.counts:
        assert tuple(counts_in(output) for _, output in ends) == case.counts, story
    return [output for _, output in ends]
