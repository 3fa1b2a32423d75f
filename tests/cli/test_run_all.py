# SPDX-License-Identifier: MIT
"""`twinrail run --all` on a ring of four that is all on this machine."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cluster import TWINRAIL, Cluster

RANKS = ["c", "a", "d", "b"]
# It leaves an orphan in a session of its own, as torchrun and daemons do.
IDLE = "(setsid sleep 600 & echo $! >orphan.pid); echo $$ >command.pid; exec sleep 600"

# Its container is only a file, and ends only when the engine is told.
ENGINE = """#!/bin/sh
[ "$1" != --log-level=error ] || shift
case $1 in
run) printf '%s\\n' "$@" | sed -n 's/^--label=/label=/p' >label; echo $$ >command.pid
    until [ -e ended ]; do sleep 0.05; done; echo removed ;;
ps) echo "WARN: a warning" >&2; [ "$5" != "$(cat label)" ] || [ -e ended ] || printf '%064d\\n' 7 ;;
stop | kill) [ ! -e stubborn ] || { echo "it will not" >&2; exit 1; }; echo "$@" >ended ;;
*) exit 1 ;;
esac
"""


class Ring(Cluster):
    def start(self, *words, env=(), cwd="c", **popen):
        return subprocess.Popen(
            [TWINRAIL, "run", *words],
            env={**self.env("c"), "TWINRAIL_BACKEND": "local", **dict(env)},
            cwd=self.folder / cwd,
            start_new_session=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen},
        )

    def run(self, *words, **options):
        return finish(self.start(*words, **options))

    def pid(self, node, name):
        file = self.folder / node / f"{name}.pid"
        until(lambda: file.exists() and file.read_text())
        return int(file.read_text())

    def idle(self, script=IDLE, **options):
        job = self.start("--all", "--", "sh", "-c", script, **options)
        return job, [self.pid(node, name) for node in RANKS for name in ("orphan", "command")]


@pytest.fixture
def ring(tmp_path_factory):
    cluster = Ring(tmp_path_factory.mktemp("r"), RANKS, ["ac", "cb", "bd", "da"])
    yield cluster
    cluster.close()


def finish(job):
    out, err = job.communicate(timeout=100)
    said = [line for line in (err or b"").decode().splitlines() if line.startswith("twinrail: ")]
    return job.returncode, out, "\n".join(said)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pids):
    return [pid for pid in pids if Path(f"/proc/{pid}/cwd").exists()]


def by_node(out):
    lines = {}
    for line in out.split(b"\n")[:-1]:
        name, _, text = line.partition(b": ")
        lines.setdefault(name.decode(), []).append(text)
    return lines


# Ranks and arguments


def test_ranks_follow_the_cables_from_this_node(ring):
    status, out, _ = ring.run("--all", "--", "sh", "-c", "echo $NODE {rank}/{nodes} {head}")
    assert status == 0
    assert by_node(out) == {n: [f"{n} {r}/4 127.0.0.1".encode()] for r, n in enumerate(RANKS)}


def test_named_nodes_begin_with_the_first_and_count_once(ring):
    (ring.folder / "me@alias").symlink_to("b")
    words = ["--on", "me@alias,a", "--on=b,d", "--worker-arg", "-w{rank}"]
    status, out, _ = ring.run(*words, "--", "echo", "{rank}", "{addresses}")
    all_ = b"127.0.0.1,127.0.0.1,127.0.0.1"
    assert (status, by_node(out)) == (
        0,
        {"b": [b"0 " + all_], "d": [b"1 " + all_ + b" -w1"], "a": [b"2 " + all_ + b" -w2"]},
    )


def test_arguments_arrive_as_typed_and_no_shell_sees_them(ring):
    words = [
        "",
        "-n",
        "a b\n'\"$(touch x)`y`; *",
        "\udcff",
        '{"a":{}}',
        "{{.Id}}",
        "{rank",
        "x" * 131000,
    ]
    show = "import json, sys; print(json.dumps(sys.argv[1:]))"
    status, out, _ = ring.run("--all", "--", sys.executable, "-Ic", show, *words, "{{rank}}{rank}}")
    assert status == 0
    for rank, node in enumerate(RANKS):
        assert json.loads(by_node(out)[node][0]) == [*words, f"{{rank}}{rank}}}"]
    for line in (ring.folder / "ssh.log").read_text().splitlines():
        assert line.endswith(
            f" sh -c 'PATH=$PATH:{TWINRAIL.resolve().parent}; exec twinrail run --agent'"
        )


def heed_the_terminal():
    """Tests that run in a script's background, or under nohup, have these ignored."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)


def test_each_command_gets_what_plain_run_gives_with_our_folder_and_path(ring):
    (ring.folder / "tools").mkdir()
    (ring.folder / "tools/tool").write_text(
        "#!/bin/sh\npwd; env; exec grep ^Sig[BI] /proc/$$/status"
    )
    (ring.folder / "tools/tool").chmod(0o755)
    ring.script("tool", "#!/bin/sh\nexit 9")
    (ring.folder / "a/way").write_text(
        'PATH=$CLUSTER/bin:/usr/bin:/bin TWINRAIL_LOG=0 exec sh -c "$1"'
    )
    env = {"PATH": f"{ring.folder}/tools:{ring.env('c')['PATH']}", "TWINRAIL_LOG": "1"}
    options = {"env": env, "cwd": "tools", "preexec_fn": heed_the_terminal}
    plain = ring.run("--", "tool", **options)[1].splitlines()
    there = by_node(ring.run("--on", "a", "--", "tool", **options)[1])["a"]
    differing = {line.partition(b"=")[0] for line in set(plain) - set(there)}
    assert b"GLOO_SOCKET_IFNAME=lo" in there
    assert differing == {b"HOME", b"NODE", b"PATH", b"TWINRAIL_SOCKET"}


def test_a_dry_run_shows_each_nodes_command(ring):
    status, out, _ = ring.run("--all", "-n", "--", "sudo", "touch", "x {rank}")
    assert status == 0 and not list(ring.folder.glob("*/x*"))
    for rank, node in enumerate(RANKS):
        (line,) = by_node(out)[node]
        assert line.startswith(b"sudo env ") and line.endswith(f"touch 'x {rank}'".encode())


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["--on", "a,nowhere"], 1, "nowhere: ssh: Could not resolve hostname nowhere"),
        (["--on", "a,-oX=y"], 1, "-oX=y: that is no host name: it begins with a dash"),
        (["--on", ","], 2, "--on needs a host"),
        (["--keep-going"], 2, "need --all or --on"),
        (["--all", "-n", "--json"], 2, "--json describes one node's command"),
    ],
)
def test_bad_usage_starts_nothing(ring, words, status, complaint):
    done = ring.run(*words, "--", "touch", "ran")
    assert done[0] == status and complaint in done[2]
    assert not list(ring.folder.glob("*/ran"))


@pytest.mark.parametrize(
    ("way", "complaint"),
    [
        ("echo 'twinrail: unknown option --agent' >&2; exit 2", "d: its Twinrail is too old"),
        ("exit 127", "d: Twinrail is not installed there"),
        ('TWINRAIL_SOCKET=../a/s exec sh -c "$1"', "d: ssh to d reaches another machine"),
        ('exec unshare -rm sh -c "mount -t tmpfs none $CLUSTER; $1"', "/here: No such file"),
    ],
)
def test_no_rank_starts_unless_all_can(ring, way, complaint):
    (ring.folder / "here").mkdir()
    (ring.folder / "d/way").write_text(way)
    status, _, said = ring.run("--all", "--", "touch", "ran", cwd="here")
    if "unshare" in said:
        pytest.skip(said)
    assert status == 1 and complaint in said
    assert not list(ring.folder.glob("*/ran"))


# Output


def test_no_line_is_torn_or_lost(ring):
    script = """import os
for i in range(2000):
    os.write(1, b"%d " % i); os.write(2, b"e%d\\n" % i); os.write(1, b"{rank}\\n")
os.write(1, b"{rank}" * 3000000 + b"\\n\\n\\0\\xff\\n\\r1%\\r2%\\r\\n\\nlast")
os.write(2, b"end")"""
    job = ring.start("--all", "--", sys.executable, "-Ic", script, stderr=subprocess.STDOUT)
    status, out, _ = finish(job)
    assert status == 0 and sorted(by_node(out)) == sorted(RANKS)
    for rank, node in enumerate(RANKS):
        lines = [line for line in by_node(out)[node] if not line.startswith(b"twinrail: ")]
        assert [line for line in lines if line[:1] == b"e"] == [
            *(b"e%d" % i for i in range(2000)),
            b"end",
        ]
        assert [line for line in lines if line[:1] != b"e"] == [
            *(b"%d %d" % (i, rank) for i in range(2000)),
            *(b"%d" % rank * 3000000, b"", b"\0\xff", b"1%", b"2%", b"", b"last"),
        ]


def test_standard_error_stays_apart(ring):
    job = ring.start("--on", "a", "--", "sh", "-c", "cat; echo out; echo err >&2")
    out, err = job.communicate(timeout=60)
    assert out == b"a: out\n" and err.endswith(b"a: err\n")


def test_a_terminal_gets_colours_and_no_other_control(ring):
    ours, theirs = pty.openpty()
    job = ring.start("--on", "a", "--", "printf", r"\033[1;31mred\t\033[2J\b\n", stdout=theirs)
    assert finish(job)[0] == 0
    assert os.read(ours, 100) == b"a: \033[1;31mred\t\\x1b[2J\\x08\r\n"
    os.close(ours)
    os.close(theirs)


# Stopping


@pytest.mark.parametrize(("end", "status"), [("exit 7", 7), ("kill -KILL $$", 137)])
def test_the_first_failure_stops_all_and_gives_its_status(ring, end, status):
    script = IDLE.replace("exec sleep 600", f"trap '{end}' USR1; trap 'echo bye; exit 3' TERM")
    job, pids = ring.idle(f"{script}; sleep 600 & touch ready; wait")
    until(lambda: len(list(ring.folder.glob("*/ready"))) == len(RANKS))
    os.kill(ring.pid("d", "command"), signal.SIGUSR1)
    done, out, said = finish(job)
    assert said == f"twinrail: d: rank 2 exited with status {status}, so all were stopped"
    assert (done, by_node(out), alive(pids)) == (status, {n: [b"bye"] for n in "abc"}, [])


def test_a_stop_reaches_a_late_orphan_and_spares_a_traps_cleaning(ring):
    # A shell's child loses a trapped signal that comes before its exec, so each says when it runs.
    (ring.folder / "a/idle").write_text('echo $$ >"$1.pid"; exec sleep 600')
    late = "trap 'touch asked; exit' TERM; sh idle late & wait"
    clean = "touch $( (sleep 0.5 && echo cleaned) & )"
    trap = f'{clean}; sh -c "{late}" & until [ -e late.pid ]; do :; done; exit'
    job = ring.start("--on", "a", "--", "sh", "-c", 'trap "$0" TERM; sh idle command & wait', trap)
    ring.pid("a", "command")
    # With these, listing /proc takes more than one read, and a trap can fork between them.
    crowd = [subprocess.Popen(["true"]) for _ in range(1500)]
    job.terminate()
    status = finish(job)[0]
    for process in crowd:
        process.wait()
    assert status == 143
    assert (ring.folder / "a/cleaned").exists() and (ring.folder / "a/asked").exists()


def test_pwd_names_the_folder_and_no_input_is_needed(ring):
    words = "--on", "c,a", "--", "printenv", "PWD"
    status, out, _ = ring.run(*words, cwd="bin", preexec_fn=lambda: os.close(0))
    assert (status, by_node(out)) == (0, {n: [bytes(ring.folder / "bin")] for n in "ca"})


def test_a_missing_program_gives_127(ring):
    assert ring.run("--all", "--", "no-such-program")[0] == 127


def test_keep_going_lets_the_others_finish(ring):
    first = "[ {rank} != 1 ] || { : >../failing; exit 5; }"
    later = "until [ -e ../failing ]; do sleep 0.05; done; sleep 1; echo done; [ {rank} != 2 ]"
    status, out, said = ring.run("--all", "--keep-going", "--", "sh", "-c", f"{first}; {later}")
    assert (status, sorted(by_node(out))) == (5, ["b", "c", "d"])
    assert "a: rank 1 exited with status 5\n" in said and "d: rank 2" in said


def test_what_a_job_that_succeeds_has_left_running_stays(ring):
    assert ring.run("--on", "a", "--", "sh", "-c", IDLE.partition(";")[0] + "; true")[0] == 0
    orphan = ring.pid("a", "orphan")
    assert alive([orphan])
    os.kill(orphan, signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_here_stops_all(ring, number):
    job, pids = ring.idle(preexec_fn=heed_the_terminal)
    os.killpg(job.pid, number)
    assert finish(job)[0] == (-number if number == signal.SIGKILL else 128 + number)
    until(lambda: not alive(pids), 30 if number == signal.SIGKILL else 0)


def test_ctrl_c_stops_all_while_nobody_reads_the_output(ring):
    job, pids = ring.idle(IDLE.replace("exec sleep 600", "exec yes $(seq 999)"))
    time.sleep(0.3)
    os.killpg(job.pid, signal.SIGINT)
    until(lambda: not alive(pids))
    assert finish(job)[0] == 130


def test_a_reader_that_leaves_stops_all(ring):
    job, pids = ring.idle(IDLE.replace("exec sleep 600", "exec yes $(seq 999)"))
    job.stdout.close()
    assert job.wait(60) == 1 and not alive(pids)
    with job.stderr:
        assert b"cannot write the output: Broken pipe" in job.stderr.read()


def through_a_relay(ring, node):
    """Returns a function that gives the two processes which then stand for the connection."""
    (ring.folder / node / "way").write_text("""mkfifo in out; exec 3<&0
        cat <&3 >in & echo $! >down.pid
        setsid sh -c "$1" <in >out 2>/dev/null 3<&- &
        exec cat out""")
    return lambda: [ring.pid(node, "down"), ring.pid(node, "ssh")]


def test_a_closed_connection_stops_both_sides(ring):
    connection = through_a_relay(ring, "d")
    job, pids = ring.idle()
    os.kill(ring.pid("d", "ssh"), signal.SIGSTOP)  # or it could still pass on the agent's stop
    for pid in connection():
        os.kill(pid, signal.SIGKILL)
    assert finish(job)[::2] == (1, "twinrail: d: the connection was lost")
    until(lambda: not alive(pids))


@pytest.mark.long
def test_a_silent_connection_stops_both_sides(ring):
    connection = through_a_relay(ring, "d")
    job, pids = ring.idle()
    for pid in connection():
        os.kill(pid, signal.SIGSTOP)
    assert finish(job)[::2] == (1, "twinrail: d: the connection was lost")
    until(lambda: not alive(pids))
    for pid in connection():
        os.kill(pid, signal.SIGKILL)


@pytest.mark.long
def test_neither_a_quiet_rank_nor_a_slow_reader_is_a_lost_connection(ring):
    script = "[ {rank} = 1 ] && seq 200000 || sleep 36"
    job = ring.start("--all", "--", "sh", "-c", script)
    time.sleep(35)
    status, out, _ = finish(job)
    assert (status, len(by_node(out)["a"])) == (0, 200000)


@pytest.mark.long
def test_what_ignores_sigterm_is_killed(ring):
    job, pids = ring.idle(f"trap '' TERM; {IDLE}")
    job.send_signal(signal.SIGINT)
    assert finish(job)[0] == 130 and not alive(pids)


def test_a_killed_agent_takes_its_command_and_the_job_along(ring):
    job, pids = ring.idle(f"echo $PPID >agent.pid; {IDLE}")
    os.kill(ring.pid("a", "agent"), signal.SIGKILL)
    status, _, said = finish(job)
    assert status == 1 and said.startswith("twinrail: a: the connection was lost")
    until(lambda: alive(pids) == [ring.pid("a", "orphan")])
    os.kill(ring.pid("a", "orphan"), signal.SIGKILL)


@pytest.mark.parametrize("engine", [["docker"], ["podman", "--log-level=error"]])
def test_containers_are_stopped_through_their_engine(ring, engine):
    ring.script(engine[0], ENGINE)
    (ring.folder / "b/stubborn").touch()
    job = ring.start("--all", "--", *engine, "run", "--network", "host", "image")
    pids = [ring.pid(node, "command") for node in RANKS]
    job.send_signal(signal.SIGINT)
    status, out, said = finish(job)
    assert (status, alive(pids), by_node(out)) == (130, [], {n: [b"removed"] for n in "acd"})
    assert (
        said.strip() == f"twinrail: b: its container may still run: {engine[0]} failed: it will not"
    )
    for node in "acd":
        assert (ring.folder / node / "ended").read_text() == f"stop {7:064}\n"


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_scripts_containers_are_stopped_too(ring, engine):
    ring.script(engine, ENGINE)
    script = f"{engine} run image; touch went-on"
    job = ring.start("--all", "--", "sh", "-c", script)
    pids = [ring.pid(node, "command") for node in RANKS]
    job.send_signal(signal.SIGINT)
    assert (finish(job)[::2], alive(pids)) == ((130, ""), [])
    for node in RANKS:
        assert (ring.folder / node / "ended").read_text() == f"stop {7:064}\n"
    assert not list(ring.folder.glob("*/went-on"))


def test_a_script_sees_only_the_engines_that_the_node_has(ring):
    ring.script("podman", '#!/bin/sh\nprintf "[%s]" "$@"; exit 4')
    script = "! command -v docker >/dev/null || printf both; podman exec 'a b' ''"
    said = b"a: " + b"both" * bool(shutil.which("docker")) + b"[exec][a b][]\n"
    assert ring.run("--on", "a", "--", "sh", "-c", script)[:2] == (4, said)


@pytest.mark.parametrize(
    "own", ["ln -s $found .", "echo exec $found '$@' >docker; chmod +x docker"]
)
def test_a_scripts_own_docker_leads_to_the_engine_which_is_asked_nothing_more(ring, own):
    ring.script("docker", '#!/bin/sh\necho "$@" >>asked')
    script = f"found=$(command -v docker); {own}; PATH=$PWD:$PATH docker images; exit 3"
    assert ring.run("--on", "a", "--", "sh", "-c", script)[0] == 3
    assert (ring.folder / "a/asked").read_text() == "images\n"
