# SPDX-License-Identifier: MIT
"""A job that started under the last release runs on while its nodes move to this tree."""

import shutil

import pytest
from test_daemon_lab import CLIENT, eventually, rails, refusal, status
from twrlab import kit, module
from twrlab.cluster import wait_until_ready
from twrlab.host import CHECKOUT, LabError, run, this_host

RELEASE = "48629a6"
TREE = CHECKOUT / "build/lab" / f"release-{RELEASE}"
PROGRAMS = ["userspace/daemon/twinraild", "userspace/cli/twinrail", f"tests/unit/daemon/{CLIENT}"]
BENCH = ["twinrail", "bench", "allreduce", "--sizes", "10K"]


@pytest.fixture(scope="module")
def released():
    """The folder of that release's programs, which are built once."""
    try:
        run("git", "cat-file", "-e", f"{RELEASE}^{{commit}}", cwd=CHECKOUT)
    except LabError:
        pytest.skip(f"this checkout's history lacks the commit {RELEASE}")
    if not (TREE / "bin" / CLIENT).exists():
        shutil.rmtree(TREE, ignore_errors=True)
        (TREE / "bin").mkdir(parents=True)
        run("git", "archive", "--output", TREE / "source.tar", RELEASE, cwd=CHECKOUT)
        run("tar", "-xf", "source.tar", cwd=TREE)
        run("meson", "setup", "build", cwd=TREE)
        run("ninja", "-C", "build", *PROGRAMS, cwd=TREE)
        for program in PROGRAMS:
            shutil.copy(TREE / "build" / program, TREE / "bin")
    return TREE / "bin"


def upgrade(lab, node):
    """As the packages do, this restarts the daemon and leaves the module loaded."""
    lab.on(node, "labctl", "daemon", "stop")
    lab.on(node, "labctl", "daemon", "start")
    wait_until_ready(lab)


def assert_the_job_heals_and_uses_both_rails(lab):
    lab.cable(0, 0, "down")
    eventually(lambda: "up" in rails(lab, 0), False)
    lab.cable(0, 0, "up")
    wait_until_ready(lab)
    before = rails(lab, 0, "tx_bytes")

    def grown():
        now = rails(lab, 0, "tx_bytes")
        return [new > old + 200_000 for old, new in zip(before, now, strict=True)]

    eventually(grown, [True, True])


@pytest.mark.lab(bare=True, fresh=True)
@pytest.mark.parametrize("backend", ["kernel", pytest.param("verbs", marks=pytest.mark.long)])
def test_a_job_runs_on_through_an_upgrade(released, lab, backend):
    linux = kit.get_kernel(this_host(), lab.options.kernel, lab.options.arch)
    script = f'PATH="$0:$PATH" TWINRAIL_MODULE="$1" labctl start {backend}'
    for node in lab.nodes:
        lab.on(node, "sh", "-c", script, released, module.build(linux, TREE))
    lab.on(1, released / "twinrail", "join", lab.on(0, released / "twinrail", "invite").stdout)
    wait_until_ready(lab)
    stop = lab.share / "stop"
    ranks = [lab.start(n, released / CLIENT, "reduce", n, stop, user=True) for n in lab.nodes]
    for rank in ranks:
        assert rank.stdout.readline() == "0\n", rank.stderr.read()

    upgrade(lab, 0)
    assert_the_job_heals_and_uses_both_rails(lab)
    assert "its twinraild is older" in status(lab, 0)["peers"][0]["note"]
    assert "node1 cannot run a worker: its twinraild is older" in refusal(lab, 0, *BENCH)
    said = refusal(lab, 1, released / BENCH[0], *BENCH[1:])
    assert "the worker on node0 was refused: twinraild there is newer" in said

    upgrade(lab, 1)
    assert_the_job_heals_and_uses_both_rails(lab)
    assert status(lab, 0)["peers"][0]["note"] is None
    for node in lab.nodes:
        assert [job["program"] for job in status(lab, node)["jobs"]] == [CLIENT]
        assert "already claimed" in refusal(
            lab, node, CLIENT, "claim", "reduce", node, 2, 0, user=True
        )
    stop.touch()
    for rank in ranks:
        assert (rank.communicate(timeout=60)[1], rank.returncode) == ("", 0)
    lab.on(0, *BENCH, user=True)
