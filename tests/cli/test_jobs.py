# SPDX-License-Identifier: MIT
"""The jobs in `twinrail status`, with a real daemon in a namespace and the local backend."""

import contextlib
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from test_daemon import TWINRAIL, Node, record

RANK = Path(__file__).with_name("job_rank.py")
FRONT, PLUGIN, NATIVE = 2, 4, 1


@pytest.fixture
def node(tmp_path_factory):
    enter = ["unshare", "--user", "--map-root-user", "--net"]
    if subprocess.run([*enter, "true"], check=False).returncode:
        pytest.skip("cannot make a network namespace")
    node = Node(tmp_path_factory.mktemp("n"), enter=enter).start()
    yield node
    node.kill()


def report(program, parts, calls, *rails, later=b""):
    """Release 48629a6 sent nothing `later`."""
    listed = b"".join(record(record(peer) + struct.pack("<BQ", *rest)) for peer, *rest in rails)
    counts = struct.pack("<I3QB", parts, *calls, len(rails))
    return record(record(program) + counts + listed + later)


def reporter(node, *reports):
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.settimeout(60)
    client.connect(str(node.socket))
    for message in [struct.pack("<HH", 1, 6), *reports]:
        client.send(message)
    return client


def jobs_when(node, condition):
    return node.status_when(lambda status: condition(status["jobs"]))["jobs"]


def test_a_job_is_listed_across_a_restart_and_its_name_is_not(node):
    name, env = f"secret-{os.getpid()}", {**node.env, "TWINRAIL_BACKEND": "local"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": env}
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(
                subprocess.Popen([sys.executable, RANK, name, n, "7", "4096"], **pipes)
            )
            for n in "01"
        ]
        pids = {int(rank.stdout.readline()) for rank in ranks}
        for _ in range(2):
            jobs = jobs_when(node, lambda jobs: [job["served"] for job in jobs] == [7, 7])
            assert {job["pid"] for job in jobs} == pids
            for job in jobs:
                assert (job["uses"], job["forwarded"]) == (["native"], 0)
                assert 7 * 4096 <= sum(rail["tx_bytes"] for rail in job["rails"]) < 14 * 4096
            for flags in ([], ["--json"]):
                assert name not in node.run(TWINRAIL, "status", *flags).stdout
            node.kill()
            node.start()
    assert [rank.returncode for rank in ranks] == [0, 0]
    jobs_when(node, lambda jobs: not jobs)
    assert "No job is running" in node.run(TWINRAIL, "status").stdout


def test_the_front_and_the_plugin_of_one_process_add_up(node):
    early = report(b"old", FRONT, (1, 1, 1))
    front = report(b"\x1b[2Jwork", FRONT | NATIVE, (5, 3, 6), (b"n10", 1, 10), (b"n9\n", 0, 1))
    plugin = report(b"other", PLUGIN, (0, 0, 0), (b"n10", 1, 2038))
    with reporter(node, early, front), reporter(node), reporter(node, plugin):
        (job,) = jobs_when(
            node, lambda jobs: jobs and (jobs[0]["served"], len(jobs[0]["uses"])) == (5, 2)
        )
        table = node.run(TWINRAIL, "status").stdout.splitlines()
    assert job == {
        "pid": os.getpid(),
        "uid": 0,
        "program": "\x1b[2Jwork",
        "container": None,
        "uses": ["front", "plugin"],
        "served": 5,
        "forwarded": 3,
        "prefetch_gain_ns": None,
        "rails": [
            {"peer": "n9\n", "id": 0, "tx_bytes": 1},
            {"peer": "n10", "id": 1, "tx_bytes": 2048},
        ],
    }
    assert table[-2].split()[4:] == [
        "\\x1b[2Jwork",
        "front+plugin",
        "5",
        "3",
        "n9\\x0a",
        "0",
        "1",
        "B",
    ]
    assert table[-1].split() == ["n10", "1", "2.0", "KiB"]


@pytest.mark.parametrize(("gain", "says"), [(1234, "gains 1.2 µs a call"), (0, "and is off")])
def test_what_prefetching_gains_is_shown(node, gain, says):
    with reporter(node, report(b"work", FRONT, (5, 3, 6), later=struct.pack("<BI", 1, gain))):
        assert jobs_when(node, bool)[0]["prefetch_gain_ns"] == gain
        assert node.run(TWINRAIL, "status").stdout.endswith(f" {says}\n")


def top_job(node):
    return json.loads(node.run(TWINRAIL, "top", "--json", "-n1", "--interval=0.1").stdout)["jobs"][
        0
    ]


@pytest.mark.parametrize(
    ("later", "saving", "cell"),
    [(b"", None, "-"), (bytes(5), None, "-"), (struct.pack("<5xQQ", 1000, 720), 0.28, "28%")],
)
def test_top_shows_the_saving_if_the_jobs_release_reports_one(node, later, saving, cell):
    with reporter(node, report(b"work", FRONT, (5, 3, 6), later=later)):
        jobs_when(node, bool)
        assert top_job(node)["saving"] == saving
        lines = node.run(TWINRAIL, "top", "-n1", "--interval=0.1").stdout.splitlines()
    assert [line.split()[-1] for line in lines if " work " in line] == [cell]


def test_a_job_on_a_slow_wire_packs_and_reports_its_saving(node):
    env = {**node.env, "TWINRAIL_BACKEND": "local", "TWINRAIL_LOCAL_WIRE": "500"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": env}
    with contextlib.ExitStack() as stack:
        for rank in "01":
            argv = [sys.executable, RANK, f"packed-{os.getpid()}", rank, "2", "1048576", "bf16"]
            stack.enter_context(subprocess.Popen(argv, **pipes))
        node.status_when(lambda status: status["jobs"] and top_job(node)["saving"])
        assert 0.2 < top_job(node)["saving"] < 0.4


def test_the_list_of_jobs_keeps_its_bytes(node):
    sent = report(b"work", FRONT, (5, 3, 6), (b"n9", 1, 10), later=bytes(21))
    with reporter(node, sent), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        jobs_when(node, bool)
        client.connect(str(node.socket))
        client.send(struct.pack("<HH", 1, 7))
        job = struct.pack("<II", os.getpid(), 0) + sent + record(b"") + record(b"")
        assert client.recv(4096) == struct.pack("<HHH", 1, 0, 0) + record(job)


SUPERVISOR = """
import subprocess, sys
open("/proc/self/comm", "w").write(sys.argv[1])
subprocess.run([sys.executable, "-c", sys.argv[2]], check=True)
"""


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can make another user's file")
    os.chown(path, 1000, 1000)


@pytest.mark.parametrize(
    ("supervisor", "spoil", "name"),
    [
        ("containerd-shim", None, "vllm_node"),
        ("containerd-shim", make_pipe, None),
        ("containerd-shim", give_away, None),
        ("conmon", None, "pod"),
        ("bash", None, None),
    ],
)
def test_a_job_has_its_containers_name(node, tmp_path, supervisor, spoil, name):
    mount = {"destination": "/etc/hostname", "source": str(tmp_path / "hostname")}
    (tmp_path / "config.json").write_text(json.dumps({"hard": 2**64 - 1, "mounts": [{}, mount]}))
    (tmp_path / "config.v2.json").write_text('{"Labels": {"Name": "/no"}, "Name": "/vllm_node"}')
    if spoil:
        spoil(tmp_path / "config.json")
    job = f"""
import socket, sys
client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
client.connect({str(node.socket)!r})
client.send({struct.pack("<HH", 1, 6)})
client.send({report(b"p", FRONT, (0, 0, 0))})
sys.stdin.read()
"""
    # Only in the daemon's own user namespace may it look into the supervisor's folder.
    enter = ["nsenter", "--preserve-credentials", "--user", "--target", str(node.daemon.pid)]
    words = [*enter, sys.executable, "-c", SUPERVISOR, supervisor, job, "-n", "pod"]
    with subprocess.Popen(words, cwd=tmp_path, stdin=subprocess.PIPE):
        assert [job["container"] for job in jobs_when(node, bool)] == [name]


@pytest.mark.parametrize("bad", [b"", b"\xff" * 5000, report(b"p", FRONT, (1, 2, 3))[:-1]], ids=len)
def test_a_malformed_report_ends_only_its_own_connection(node, bad):
    with reporter(node, report(b"good", PLUGIN, (0, 0, 0))), reporter(node, bad) as client:
        assert client.recv(1) == b""
        assert [job["program"] for job in jobs_when(node, bool)] == ["good"]


def ask(node, request):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.settimeout(60)
        client.connect(str(node.socket))
        client.send(struct.pack("<H", 1) + request)
        reply = client.recv(1 << 18)
    assert reply[:6] == struct.pack("<HHH", 1, 0, 0), reply
    return reply[6:]


def timing_head(pid, rank, count):
    team = b"".join(record(b"node") + secret * 16 + bytes(8) for secret in (b"A", b"B"))
    return record(struct.pack("<IBB", pid, rank, 2) + team + struct.pack("<H", count))


def calls_of(node, rank, secret):
    rpc = record(bytes([9, 0, rank, 0]) + record(b"") + secret)
    return ask(node, struct.pack("<H", 20) + record(b"") + rpc)


def test_a_ranks_calls_go_only_to_who_has_its_secret(node):
    calls = os.urandom(24 * 4700)
    with reporter(node, report(b"p", NATIVE, (0, 0, 0)) + timing_head(1, 1, 4700) + calls):
        jobs_when(node, bool)
        assert ask(node, struct.pack("<H", 12)) == timing_head(os.getpid(), 1, 4700)
        assert calls_of(node, 1, b"A" * 16) == calls
        assert calls_of(node, 0, b"A" * 16) == calls_of(node, 1, bytes(16)) == b""
        assert b"A" * 16 not in ask(node, struct.pack("<H", 7))
    jobs_when(node, lambda jobs: not jobs)
    assert calls_of(node, 1, b"A" * 16) == b""


@pytest.mark.parametrize(
    "bad", [b"\xff" * 99, timing_head(0, 2, 0), timing_head(0, 0, 2) + bytes(47)], ids=len
)
def test_malformed_timings_are_passed_over(node, bad):
    with reporter(node, report(b"p", NATIVE, (0, 0, 0)) + bad):
        jobs_when(node, bool)
        assert ask(node, struct.pack("<H", 12)) == b""


@contextlib.contextmanager
def paced(node, *milliseconds):
    env = {**node.env, "TWINRAIL_BACKEND": "local"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": env}
    argv = [sys.executable, RANK.with_name("paced_rank.py"), f"paced-{os.getpid()}"]
    with contextlib.ExitStack() as stack:
        ranks = [
            stack.enter_context(subprocess.Popen([*argv, str(rank), str(pace)], **pipes))
            for rank, pace in enumerate(milliseconds)
        ]
        stack.callback(ranks[0].stdin.close)
        yield ranks
        ranks[0].stdin.close()
        assert [rank.wait() for rank in ranks] == [0, 0]


@pytest.mark.slow
def test_a_trace_has_each_call_of_each_rank_once(node, tmp_path):
    file = tmp_path / "trace.json"
    idle = node.run(TWINRAIL, "trace", file)
    assert (idle.returncode, "no job of yours" in idle.stderr, file.exists()) == (1, True, False)
    with paced(node, 1, 10) as ranks:
        while not ask(node, struct.pack("<H", 12)):
            assert ranks[0].stdout.readline()
        done = node.run(TWINRAIL, "trace", "--seconds=1", "--json", file)
    assert done.returncode == 0, done.stderr
    summary, events = json.loads(done.stdout), json.loads(file.read_text())["traceEvents"]
    assert (summary["missing"], len(events)) == (0, 2 * summary["calls"] + 3)
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert [name[:10] for name in tracks.values()] == ["rank 0 on ", "rank 1 on "]
    early, late = ([e for e in events if (e["ph"], e["tid"]) == ("X", tid)] for tid in tracks)
    assert {e["name"] for e in early + late} == {"all-reduce (sum) with count 1 and type fp32"}
    for track in early, late:
        for one, following in itertools.pairwise(track):
            assert one["args"]["number"] + 1 == following["args"]["number"]
            assert one["ts"] + one["dur"] <= following["ts"] + 0.001
    assert sum(a["ts"] < b["ts"] for a, b in zip(early, late, strict=True)) > len(late) / 2
    assert sum(e["args"]["last_rank"] for e in early) > len(early) / 2


@pytest.mark.slow
def test_a_stopped_daemon_holds_up_no_busy_job(node):
    with paced(node, 2, 2) as ranks:
        jobs_when(node, lambda jobs: len(jobs) == 2)
        node.daemon.send_signal(signal.SIGSTOP)
        assert all(ranks[0].stdout.readline() for _ in range(10))
