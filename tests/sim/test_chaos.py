# SPDX-License-Identifier: MIT
"""The fault simulator in tests/sim/chaos: its long run, and that it catches what it is there for.

Its first 10,000 schedules are among the Meson tests.
"""

import re
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
CHAOS = CHECKOUT / "build/tests/bin/twinrail-chaos"
ENGINE = CHECKOUT / "module/engine"
CC = ["cc", "-D_GNU_SOURCE", f"-I{CHECKOUT}/module", f"-I{ENGINE}"]

# The file, what it says, what it says instead, and how the simulator notices.
REUSED = "free for reuse|lands again|signalled twice|old value"
MISTAKES = {
    "all in doubt is replayed": ("verdict.c", "if (i < reached) {", "if (false) {", REUSED),
    "an overwritten word counts as unset": (
        "verdict.c",
        "if (i < reached) {",
        "if (i + 1 == reached) {",
        REUSED,
    ),
    "an equal old value counts as proof": (
        "verdict.c",
        "apart ? TWR_PROVED : 0",
        "TWR_PROVED",
        "has not landed|before its data",
    ),
    "a signal does not vouch for the slices before it": (
        "verdict.c",
        "covered[record->side] = true;",
        "",
        REUSED,
    ),
    "a word that has landed is written again": (
        "recover.c",
        "record->missing & TWR_WORDS",
        "record->words",
        REUSED,
    ),
    "the rest of a put keeps its old keys": (
        "recover.c",
        "twr_eng_transfer_refit(&ring->queues[i].transfer);",
        ";",
        "key .* is not valid|before its data",
    ),
    "an export in flight is forgotten": (
        "recover.c",
        "if (channel->exporting)",
        "if (false)",
        "it hangs",
    ),
    "sources are freed while the rails still run": (
        "ending.c",
        "else if (!channel->stopping)",
        "else",
        "too early",
    ),
    "a peer that died in an outage is not named": (
        "ending.c",
        "if (ended.peer != peer ||",
        "if (true ||",
        "it hangs|the survivor",
    ),
    "an epoch wraps to zero, which a detour takes for none": (
        "heal.c",
        "epoch ? epoch : 1",
        "epoch",
        "with no rail",
    ),
    "a detour is offered before its carrier has left the old epoch": (
        "heal.c",
        "channel->asked && detour->seen != detour->epoch",
        "false",
        f"{REUSED}|it hangs",
    ),
    "a carrier's report does not wake its channel": (
        "detour.c",
        "if (twr_channel_linked(channel))",
        "if (false)",
        "it hangs|unserved",
    ),
    "a carrier's report ends the healing before it has begun": (
        "detour.c",
        "if (twr_channel_linked(channel))",
        "",
        "it hangs|before its data",
    ),
    "a carrier is not told that a rail is back": (
        "heal.c",
        "twr_eng_detour_begin(channel);\n\ttwr_eng_detour_alert(channel);",
        "twr_eng_detour_begin(channel), twr_eng_detour_alert(channel);",
        "still wants a tunnel",
    ),
}


def run(program, *words):
    return subprocess.run([program, *words], capture_output=True, text=True, check=False)


@pytest.mark.long
def test_a_million_schedules_pass():
    result = run(CHAOS, "--count", "1000000")
    print(result.stdout)
    assert result.returncode == 0 and result.stdout.startswith("1000000 schedules passed")


def test_without_the_fence_it_fails_and_the_seed_replays_that():
    failed = run(CHAOS, "--no-fence")
    violation = failed.stdout.splitlines()[0]
    assert failed.returncode == 1 and re.search(REUSED, violation)
    seed = re.match(r"seed (\d+)", violation)[1]
    replay = run(CHAOS, "--no-fence", "--first", seed, "--count", "1", "--trace")
    assert violation in replay.stdout and "halts" in replay.stdout


@pytest.fixture(scope="module", name="objects")
def compile_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    sources = [*ENGINE.glob("*.c"), *(CHECKOUT / "tests/sim/chaos").glob("*.c")]
    subprocess.run([*CC, "-c", *sources], cwd=folder, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_in_healing_is_caught(objects, tmp_path, mistake):
    name, right, wrong, noticed = MISTAKES[mistake]
    text = (ENGINE / name).read_text()
    assert text.count(right) == 1, f"{name} no longer says {right!r} once"
    (tmp_path / name).write_text(text.replace(right, wrong))
    others = [path for path in objects.glob("*.o") if path.stem != Path(name).stem]
    subprocess.run([*CC, tmp_path / name, *others, "-o", tmp_path / "chaos"], check=True)
    result = run(tmp_path / "chaos")
    assert result.returncode == 1 and re.search(noticed, result.stdout), result.stdout
