# SPDX-License-Identifier: MIT
"""twinraild and the subcommands that talk to it, with no module.

Real daemons run in a network namespace of the test's own, on the two ends of a veth pair that a
made-up sysfs calls RDMA devices.
"""

import contextlib
import errno
import json
import os
import signal
import socket
import stat
import struct
import subprocess
import time
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
TWINRAIL, DAEMON = BUILD / "bin/twinrail", BUILD / "bin/twinraild"
CLIENT = BUILD / "tests/bin/twr-test-client"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


class Node:
    def __init__(self, folder, number=0, enter=()):
        self.folder, self.name, self.enter = folder, f"node{number}", enter
        self.socket, self.state = folder / "s", folder / "state"
        self.env = {**os.environ, "TWINRAIL_SOCKET": str(self.socket)}
        self.daemon, self.backend = None, "kernel"
        for path, text in {
            "infiniband/rdma0/parent": "eth",
            "infiniband/rdma0/ports/1/link_layer": "Ethernet",
            "infiniband/rdma0/ports/1/state": "4: ACTIVE",
            "net/eth/address": f"02:00:00:00:00:0{number}",
            "net/eth/ifindex": 100 + number,
            "net/eth/carrier": 1,
            "net/eth/mtu": 1500,
        }.items():
            file = folder / "sys/class" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}\n")

    def spawn(self, *argv):
        return subprocess.Popen(argv, env=self.env, stdin=subprocess.DEVNULL, **PIPES)

    def run(self, *argv):
        return subprocess.run(argv, env=self.env, input="", timeout=60, check=False, **PIPES)

    def daemon_argv(self):
        script = 'hostname "$0" && exec "$@"'
        flags = ["--root", self.folder, "--state", self.state, "--half-mbit", "77"]
        flags += ["--backend", self.backend]
        return [*self.enter, "unshare", "--uts", "sh", "-c", script, self.name, DAEMON, *flags]

    def start(self):
        self.daemon = self.spawn(*self.daemon_argv())
        assert "has started" in "".join(self.log_until("has started"))
        return self

    def log_until(self, text):
        for line in self.daemon.stderr:
            yield line
            if text in line:
                return

    def kill(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.communicate()
        self.daemon = None

    def invite(self, *flags):
        done = self.run(TWINRAIL, "invite", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status_when(self, condition):
        deadline = time.monotonic() + 30
        while not condition(status := json.loads(self.run(TWINRAIL, "status", "--json").stdout)):
            assert time.monotonic() < deadline, status
            time.sleep(0.05)
        return status


@pytest.fixture
def alone(tmp_path_factory):
    return Node(tmp_path_factory.mktemp("n"))


@pytest.fixture
def nodes(tmp_path_factory):
    script = """
        ip link add name a index 100 address 02:00:00:00:00:00 type veth \
            peer name b index 101 address 02:00:00:00:00:01 &&
        ip link set dev a up && ip link set dev b up && echo ready && cat"""
    argv = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", script]
    env = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, **PIPES) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"cannot make a network namespace: {holder.stderr.read().strip()}")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        pair = [Node(tmp_path_factory.mktemp("n"), number, enter) for number in range(2)]
        yield pair
        for node in pair:
            node.kill()


@pytest.fixture
def joined(nodes):
    token = nodes[0].start().invite()
    assert nodes[1].start().run(TWINRAIL, "join", token).returncode == 0
    nodes[0].status_when(has_joined_peer)
    return nodes


@pytest.fixture
def stand_in(alone):
    """A listening socket in the daemon's place."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(alone.socket))
        listener.listen()
        listener.settimeout(60)
        yield listener


def serve(listener, reply):
    connection, _ = listener.accept()
    with connection:
        request = connection.recv(4096)
        if reply:
            connection.send(reply)
    return request


def record(data):
    return struct.pack("<H", len(data)) + data


def has_joined_peer(status):
    return status["topology"] == "pair"


def assert_fails(done, status, *parts):
    assert (done.returncode, done.stdout) == (status, "")
    for part in parts:
        assert part in done.stderr


@pytest.mark.parametrize("command", ["", "status", "invite", "join", "leave", "remove", "rotate"])
def test_help_mentions_json(alone, command):
    done = alone.run(TWINRAIL, *command.split(), "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert "--json" in done.stdout


@pytest.mark.parametrize("command", ["status", "enable", "bench", "run"])
def test_help_with_a_command_gives_that_commands_help(alone, command):
    assert alone.run(TWINRAIL, "help", command).stdout.startswith(f"Usage: twinrail {command} ")


def test_both_programs_are_one_release(alone):
    assert alone.run(TWINRAIL, "--version").stdout.replace("twinrail", "twinraild") == (
        alone.run(DAEMON, "--version").stdout
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "Usage"),
        ("stat\x1bus", "unknown command 'stat\\x1bus'"),
        ("help stats", "unknown command 'stats'"),
        ("status --all", "unknown option --all"),
        ("status -x", "unknown option -x"),
        ("status now", "unexpected argument 'now'"),
        ("join", "needs a token"),
        ("remove", "needs a node"),
        ("rotate node1", "unexpected argument 'node1'"),
        ("join a b", "unexpected argument 'b'"),
        ("join a --timeout", "--timeout needs a value"),
        ("invite --valid -1", "--valid: '-1' is not a whole number"),
        ("invite --valid 1h", "--valid: '1h' is not a whole number"),
    ],
)
def test_bad_usage_is_named(alone, words, complaint):
    assert_fails(alone.run(TWINRAIL, *words.split()), 2, complaint)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--port a,", "one RDMA device, or two"),
        ("--port a,b,c", "one RDMA device, or two"),
        ("--port ../a", "one RDMA device, or two"),
        ("--port a,b --port b", "names b twice"),
        ("--port a --port b --port c --port d --port e", "at most 4"),
        ("--half-mbit 0", "not '0'"),
        ("--half-mbit", "needs a value"),
        ("start", "unexpected argument 'start'"),
    ],
)
def test_the_daemons_bad_usage_is_named(alone, words, complaint):
    flags = ["--state", alone.state, "--root", alone.folder]
    assert_fails(alone.run(DAEMON, *flags, *words.split()), 2, complaint)


def test_no_daemon_is_named(alone):
    said = ("twinraild is not running", str(alone.socket), "sudo systemctl start twinraild")
    assert_fails(alone.run(TWINRAIL, "status"), 1, *said)
    assert_fails(alone.run(CLIENT, "claim", "j", "0", "2", "-1"), 1, "ECONNREFUSED", "no daemon")


def test_the_client_checks_its_arguments(alone):
    assert_fails(alone.run(CLIENT, "claim", "j", "2", "2", "0"), 1, "EINVAL", "no rank 2 of 2")
    assert_fails(alone.run(CLIENT, "claim", "j" * 128, "0", "2", "0"), 1, "1 to 127 bytes")
    assert_fails(alone.run(CLIENT, "launch", "n", "1", "a;b"), 1, "EINVAL", "not plain")
    assert_fails(alone.run(CLIENT, "launch", "n", "1", *["a"] * 25), 1, "E2BIG")


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (struct.pack("<H", 2), "socket version 2 and this program 1"),
        (struct.pack("<HHH", 1, 0, 0) + record(b"short"), "malformed"),
        (struct.pack("<HH", 1, 5) + record(b"\x1b[2J\xff"), "\\x1b[2J\\xff"),
        (b"", "stopped before it answered"),
    ],
)
def test_a_bad_reply_is_named(alone, stand_in, reply, complaint):
    status = alone.spawn(TWINRAIL, "status")
    serve(stand_in, reply)
    out, err = status.communicate(timeout=60)
    assert (status.returncode, out) == (1, "")
    assert complaint in err


def test_a_rank_claims_again_and_reads_a_longer_team(alone, stand_in):
    rank = alone.spawn(CLIENT, "claim", "job", "1", "2", "-1")
    request = struct.pack("<HH", 1, 4) + record(b"job") + struct.pack("<HHi", 1, 2, -1)
    team = record(record(b"a") + b"\x11" * 16 + bytes(12) + b"a later field") * 2
    assert serve(stand_in, b"") == request
    assert serve(stand_in, struct.pack("<HHH", 1, 0, 0) + team) == request
    assert rank.communicate(timeout=60) == (f"a={'11' * 16} " * 2 + "\n", "")


def test_status_says_what_is_missing(nodes):
    done = nodes[0].start().run(TWINRAIL, "status")
    assert done.returncode == 1
    assert "modprobe twinrail" in done.stderr
    assert "twinrail invite" in done.stdout
    assert "No neighbour heard" in done.stdout
    assert_fails(nodes[0].run(CLIENT, "claim", "j", "0", "2", "-1"), 1, "ENODEV", "no module")

    nodes[1].start()
    status = nodes[0].status_when(lambda status: status["peers"])
    assert [(peer["name"], peer["joined"]) for peer in status.pop("peers")] == [("node1", False)]
    assert "module" in status.pop("backend_why")
    assert status.pop("backend_fix") and status.pop("version")
    assert status.pop("enabled") in (True, False)  # as the host that runs the tests is
    assert status == {
        "node": "node0",
        "joined": False,
        "address": None,
        "address_fault": None,
        "backend": "none",
        "topology": "single",
        "half_mbit": 77,
        "traffic_class": 0,
        "module": None,
        "jobs": [],
        "cabling": [],
        "cable_out": [],
        "save_error": None,
        "rotations": 0,
        "refused_frames": {"truncated": 0, "forged": 0, "replayed": 0},
    }


def test_membership_survives_a_crash_of_both(joined):
    for node in joined:
        assert stat.S_IMODE(node.socket.stat().st_mode) == 0o660
        assert [stat.S_IMODE(file.stat().st_mode) for file in node.state.iterdir()] == [0o600]
        node.kill()
    for node in joined:
        node.start()
    joined[1].status_when(has_joined_peer)


def answer(node, *words):
    done = node.run(TWINRAIL, *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_node_leaves_joins_again_and_is_removed(joined):
    first, second = joined
    token = first.invite()
    assert answer(second, "leave") == {"node": "node1", "left": True, "confirmed": True}
    assert not list(second.state.iterdir())
    first.status_when(lambda status: [peer["joined"] for peer in status["peers"]] == [False])
    assert second.run(TWINRAIL, "leave").stdout == "node1 is in no cluster.\n"

    answer(second, "join", token)
    ends = first.status_when(has_joined_peer)["cabling"][0]["ends"]
    assert ends == [{"node": "node0", "port": 0}, {"node": "node1", "port": 0}]
    members = [{"name": "node0", "state": "done"}]
    assert answer(second, "rotate") == {"rotations": 1, "members": members}
    assert_fails(first.run(TWINRAIL, "remove", "node2"), 1, "node2 is not a member")
    assert_fails(first.run(TWINRAIL, "remove", ""), 2, "name is empty")
    assert "node1   is removed" in first.run(TWINRAIL, "remove", "node1").stdout
    second.status_when(lambda status: "has been removed" in (status["peers"][0]["note"] or ""))
    assert max(map(len, second.run(TWINRAIL, "status").stdout.splitlines())) <= 80


def test_the_socket_that_is_open_to_all_only_shows(nodes):
    path = Path(f"{nodes[0].start().socket}.status")
    assert stat.S_IMODE(path.stat().st_mode) == 0o666
    served = []
    for kind in range(80):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as guest:
            guest.connect(str(path))
            guest.send(struct.pack("<HHI", 1, kind, 0))
            if struct.unpack_from("<HH", guest.recv(1 << 18))[1] != errno.EACCES:
                served.append(kind)
    assert served == [1, 7, 8, 24]


@contextlib.contextmanager
def lingering_socket():
    """Its last close waits for as long as the block lasts."""
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        sender = socket.create_connection(deaf.getsockname())
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        with contextlib.suppress(BlockingIOError):
            while sender.send(bytes(1 << 16), socket.MSG_DONTWAIT):
                pass
        yield sender


@pytest.mark.parametrize("case", ["read", "unread", "refused"])
def test_a_passed_descriptor_does_not_stop_the_daemon(nodes, case):
    node = nodes[0].start()
    with lingering_socket() as sender, contextlib.ExitStack() as stack:
        node.daemon.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, node.daemon.pid, os.WSTOPPED)
        for _ in range(17 if case == "refused" else 1):
            guest = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            guest.connect(f"{node.socket}.status")
        if case == "unread":
            guest.send(struct.pack("<HHI", 1, 1, 0))
        socket.send_fds(guest, [b""], [sender.fileno()])
        sender.close()
        node.daemon.send_signal(signal.SIGCONT)
        guest.settimeout(10)
        while guest.recv(1 << 18):
            pass
        assert node.run(TWINRAIL, "status").stdout.startswith("node0: ")


def test_a_slow_or_failing_user_database_holds_up_only_the_claim(nodes):
    node = nodes[0]
    node.enter = [*node.enter, "unshare", "--mount"]
    enter = ["nsenter", f"--target={node.start().daemon.pid}", "--user", "--mount"]
    (node.folder / "nsswitch.conf").write_text("passwd: files\n")
    os.mkfifo(node.folder / "passwd")
    for name in ("nsswitch.conf", "passwd"):
        mount = ["mount", "--bind", node.folder / name, f"/etc/{name}"]
        assert node.run(*enter, "--preserve-credentials", *mount).returncode == 0

    def claim():
        rank = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        rank.settimeout(60)
        rank.connect(str(node.socket))
        rank.send(struct.pack("<HH", 1, 4) + record(b"job") + struct.pack("<HHi", 0, 1, -1))
        assert node.run(TWINRAIL, "status").stdout.startswith("node0: ")
        return rank

    for _ in range(12):
        claim().close()
    assert len(subprocess.getoutput(f"pgrep -P {node.daemon.pid}").split()) < 6
    with claim() as rank:
        # The C library waits to open the pipe, and then fails because it cannot seek in it.
        (node.folder / "passwd").write_text("")
        reply = rank.recv(1000)
    assert struct.unpack_from("<HH", reply)[1] == errno.EIO
    assert b"node0 cannot look up the name of uid 0: " in reply


def test_the_token_stands_alone_and_is_not_the_key(nodes):
    first = json.loads(nodes[0].start().invite("--json", "--valid", "100"))
    assert first["created"]
    assert 0 < first["expires"] - time.time() <= 100
    assert not json.loads(nodes[0].invite("--json"))["created"]
    (token,) = nodes[0].invite().split()
    key = (nodes[0].state / "cluster").read_bytes()[20:52]
    assert all(key[at : at + 4].hex() not in token for at in range(29))

    assert_fails(nodes[1].start().run(TWINRAIL, "join", token[:-1]), 1, "mistyped")
    done = nodes[1].run(TWINRAIL, "join", first["token"], "--json")
    assert json.loads(done.stdout) == {"node": "node1", "through": "node0"}


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda good: b"", "is corrupt"),
        (lambda good: good[:-1], "is corrupt"),
        (lambda good: good + b"\n", "is corrupt"),
        (lambda good: good[:30] + bytes([good[30] ^ 1]) + good[31:], "is corrupt"),
        (lambda good: good[:8] + b"\x03" + good[9:], "has format version 3"),
    ],
)
def test_a_bad_state_file_is_named_and_kept(nodes, spoil, complaint):
    node = nodes[0].start()
    node.invite()
    node.kill()
    file = node.state / "cluster"
    bad = spoil(file.read_bytes())
    file.write_bytes(bad)
    assert_fails(node.run(*node.daemon_argv()), 1, f"{file} {complaint}")
    assert file.read_bytes() == bad

    file.unlink()
    node.start()
    file.write_bytes(bad)
    assert_fails(node.run(TWINRAIL, "invite"), 1, "cannot save")
    assert file.read_bytes() == bad


def test_the_daemon_clears_its_own_draft_and_not_that_of_setup(nodes):
    """Set-up writes its undo state in the same folder, while the daemon runs."""
    node = nodes[0].start()
    theirs = node.state / ".twinrail-draft"
    theirs.write_text("undo")
    node.invite()
    assert theirs.read_text() == "undo"
    (node.state / "cluster.new").write_text("a key that a crash has left")
    assert answer(node, "leave")["left"]
    assert list(node.state.iterdir()) == [theirs]


def test_a_second_daemon_leaves_the_first_alone(nodes):
    first, second = nodes[0].start(), nodes[1]
    assert_fails(first.run(*first.daemon_argv()), 1, "another twinraild")
    assert_fails(first.run(*second.daemon_argv()), 1, "another twinraild")
    first.invite()
    first.daemon.terminate()
    assert first.daemon.wait(60) == 0
    assert not first.socket.exists()

    first.socket.write_text("mine")
    assert_fails(first.run(*first.daemon_argv()), 1, "not a socket")
    assert first.socket.read_text() == "mine"
