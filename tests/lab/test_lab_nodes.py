# SPDX-License-Identifier: MIT
"""What a bare lab promises: faithful commands, Spark names, cables, hot-plug and shaping."""

import json
import mmap
import os
import random
import signal
import subprocess
import time

import pytest

pytestmark = pytest.mark.lab(bare=True, shared_ram=True)

DEVICES = {
    "rocep1s0f0": "enp1s0f0np0",
    "roceP2p1s0f0": "enP2p1s0f0np0",
    "rocep1s0f1": "enp1s0f1np1",
    "roceP2p1s0f1": "enP2p1s0f1np1",
}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def links(lab, node):
    return {link["ifname"]: link for link in json.loads(lab.on(node, "rdma", "-j", "link").stdout)}


def active(lab, node):
    return {name for name, link in links(lab, node).items() if link["state"] == "ACTIVE"}


def qdisc(lab, node, netdev):
    return json.loads(lab.on(node, "tc", "-s", "-j", "qdisc", "show", "dev", netdev).stdout)[0]


def shell(lab, script):
    env = {**os.environ, **lab.env}
    return subprocess.run(
        ["bash", "-c", script], env=env, input="", capture_output=True, text=True, check=False
    )


def rdma_write(lab, device, address):
    words = ["ib_write_bw", "-d", device, "-x", 1, "-s", 65536, "-n", 16]
    server = lab.start(1, *words)
    eventually(lambda: ":18515" in lab.on(1, "ss", "-ltn").stdout)
    lab.on(0, *words, address)
    assert server.wait(60) == 0


def test_arguments_arrive_unchanged(lab):
    words = ["", "two words", "$HOME `id` *", "'\"\\", "line\nbreak", "é", "--user", "x" * 100_000]
    assert lab.on(0, "printf", "%s\\0", *words).stdout.split("\0") == [*words, ""]


def test_streams_and_status_come_back_apart(lab):
    done = lab.on(1, "sh", "-c", "cat; hostname >&2; exit 42", input="text", check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("text", "node1\n", 42)


@pytest.mark.parametrize(
    ("argv", "status"),
    [(["no-such-program"], 127), (["/etc/passwd"], 126), (["sh", "-c", "kill -SEGV $$"], 139)],
)
def test_failures_read_as_in_a_shell(lab, argv, status):
    assert lab.on(0, *argv, check=False).returncode == status


def test_binary_data_survives_a_round_trip(lab):
    data = random.Random(1).randbytes(3_000_001)
    process = lab.start(0, "cat", stdin=subprocess.PIPE, text=False)
    assert process.communicate(data, 120)[0] == data


def test_commands_run_at_once_and_a_stalled_one_holds_back_no_other(lab):
    stalled = lab.start(0, "yes")
    meet = 'touch /run/met-$0; until [ -e /run/met-$1 ]; do sleep 0.1; done; echo "$0"'
    group = [lab.start(0, "sh", "-c", meet, index, (index + 1) % 8) for index in range(8)]
    assert [process.communicate(timeout=120)[0] for process in group] == [
        f"{index}\n" for index in range(8)
    ]
    assert stalled.poll() is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_the_client_ends_the_command_and_its_children(lab, number):
    process = lab.start(0, "sh", "-c", "sleep 1000 & echo $!; wait")
    child = process.stdout.readline().strip()
    process.send_signal(number)
    eventually(lambda: lab.on(0, "test", "-e", f"/proc/{child}", check=False).returncode)


def test_a_command_may_handle_the_signal(lab):
    process = lab.start(0, "sh", "-c", "trap 'exit 7' TERM; echo; sleep 1000 & wait")
    process.stdout.readline()
    process.terminate()
    assert process.wait(60) == 7


def test_a_background_child_neither_blocks_nor_dies(lab):
    child = "until [ -e /run/go ]; do sleep 0.1; done; echo late; touch /run/survived"
    assert lab.on(0, "sh", "-c", f"({child}) & echo early").stdout == "early\n"
    lab.on(0, "touch", "/run/go")
    eventually(lambda: not lab.on(0, "test", "-e", "/run/survived", check=False).returncode)


def test_a_closed_pipe_ends_the_command(lab):
    assert shell(lab, 'on 0 yes | head -1; echo "${PIPESTATUS[0]}"').stdout == "y\n141\n"


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("on 0", 2, "usage: on"),
        ("on 2 true", 2, "there is no node 2"),
        ("cable 0 2 up", 2, "usage: cable"),
        ("cable 0 1 down", 1, "no cable in port 1"),
        ("nic 0 eject", 2, "usage: nic"),
        ("rate 0 0 c 10", 2, "usage: rate"),
        ("rate 0 0 a 0", 2, "usage: rate"),
    ],
)
def test_bad_commands_are_named(lab, command, status, said):
    done = shell(lab, command)
    assert done.returncode == status
    assert said in done.stderr


def test_the_share_is_coherent_and_other_writes_stay_in_the_node(lab, tmp_path):
    note = lab.share / "note"
    for text in ("first", "second, and longer"):
        note.write_text(text)
        assert lab.on(0, "sh", "-c", 'cat "$LAB_SHARE/note"').stdout == text
    lab.on(1, "tee", note, input="from node1")
    assert note.read_text() == lab.on(0, "cat", note).stdout == "from node1"
    private = tmp_path / "private"
    lab.on(0, "sh", "-c", 'mkdir -p "${0%/*}" && touch "$0"', private)
    assert not private.exists()


def test_shared_ram_shows_the_node_s_memory(lab):
    lab.on(1, "sh", "-c", "printf '%s-%s' only-in node1 >/dev/shm/mark")
    found = []
    for node in lab.nodes:
        with open(lab.env[f"LAB_RAM_{node}"], "r+b") as file, mmap.mmap(file.fileno(), 0) as ram:
            found.append(ram.find(b"only-in-node1") >= 0)
    assert found == [False, True]


def test_a_pulled_cable_is_down_at_both_ends(lab):
    assert shell(lab, "cable 1 0 down").returncode == 0
    eventually(lambda: active(lab, 0) == active(lab, 1) == set())
    assert shell(lab, "cable 0 0 up").returncode == 0
    eventually(lambda: active(lab, 0) == active(lab, 1) == {"rocep1s0f0", "roceP2p1s0f0"})


def test_all_four_halves_on_a_cable_hear_each_other(lab):
    counter = "/sys/class/net/{}/statistics/rx_bytes"
    listeners = [(0, "enP2p1s0f0np0"), (1, "enp1s0f0np0"), (1, "enP2p1s0f0np0")]

    def heard():
        return [int(lab.on(node, "cat", counter.format(name)).stdout) for node, name in listeners]

    before = heard()
    lab.on(0, "busybox", "ping", "-c1", "-W1", "-s8000", "10.1.0.255", check=False)
    assert all(after - first > 8000 for first, after in zip(before, heard(), strict=True))


@pytest.mark.lab(rate=50, kernel="uml", shared_ram=False)
def test_rate_changes_one_half_and_outlives_a_hot_plug(lab):
    assert shell(lab, "rate 0 0 b 8 && nic 0 remove && nic 0 add").returncode == 0
    rates = [qdisc(lab, 0, name)["options"]["rate"] for name in ("enp1s0f0np0", "enP2p1s0f0np0")]
    assert rates == [50e6 / 8, 8e6 / 8]


@pytest.mark.long
def test_nodes_are_named_like_sparks(each_lab):
    assert {name: link["netdev"] for name, link in links(each_lab, 0).items()} == DEVICES
    assert active(each_lab, 0) == {"rocep1s0f0", "roceP2p1s0f0"}
    machine = {"amd64": "x86_64", "arm64": "aarch64"}[each_lab.options.arch]
    assert each_lab.on(1, "uname", "-nm").stdout.split() == ["node1", machine]
    assert each_lab.on(1, "uname", "-r").stdout.startswith(each_lab.options.kernel or "6.")


@pytest.mark.long
def test_debug_poisons_kernel_memory(each_lab):
    assert each_lab.on(0, "cat", "/sys/kernel/slab/kmalloc-64/poison").stdout == "1\n"


@pytest.mark.long
def test_the_unprivileged_user_can_work(each_lab):
    script = 'id -Gn; ulimit -l; touch /tmp/mine "$LAB_SHARE/mine"; twinrail --help >/dev/null'
    done = each_lab.on(0, "bash", "-ec", f"{script}; ! touch /run/theirs", user=True)
    assert done.stdout.split() == ["twinrail", "unlimited"]


@pytest.mark.long
def test_rdma_crosses_each_shaper_after_a_hot_plug(each_lab):
    for side in "ab":
        each_lab.rate(0, 0, side, 50)
    each_lab.nic(0, "remove")
    assert each_lab.on(0, "ls", "/sys/class/infiniband", "/sys/class/net").stdout.split() == [
        "/sys/class/infiniband:",
        "/sys/class/net:",
        "lo",
    ]
    each_lab.nic(0, "add")
    for side, device in (("a", "rocep1s0f0"), ("b", "roceP2p1s0f0")):
        rdma_write(each_lab, device, each_lab.address(1, 0, side))
        shaper = qdisc(each_lab, 0, DEVICES[device])
        assert shaper["kind"] == "tbf"
        assert shaper["bytes"] > 16 * 65536


@pytest.mark.long
@pytest.mark.lab(topology="ring", nodes=3)
def test_a_ring_cables_port_0_to_the_next_port_1(lab):
    for node in lab.nodes:
        lab.on(node, "busybox", "ping", "-c1", "-W30", lab.address((node + 1) % 3, 1, "b"))
    lab.cable(2, 0, "down")
    eventually(lambda: [len(active(lab, node)) for node in lab.nodes] == [2, 4, 2])


@pytest.mark.long
@pytest.mark.lab(topology="switch", nodes=3)
def test_a_switch_outlives_one_cable(lab):
    lab.cable(0, 0, "down")
    eventually(lambda: [len(active(lab, node)) for node in lab.nodes] == [0, 2, 2])
    lab.on(1, "busybox", "ping", "-c1", "-W30", lab.address(2, 0, "a"))


@pytest.mark.lab(bare=False)
@pytest.mark.long
def test_nodes_come_up_joined_and_open_to_the_group(each_lab):
    for node in each_lab.nodes:
        status = json.loads(each_lab.on(node, "twinrail", "status", "--json", user=True).stdout)
        assert [[rail["state"] for rail in peer["rails"]] for peer in status["peers"]] == [
            ["up", "up"]
        ]
    assert each_lab.on(0, "stat", "-c", "%a %U:%G", "/dev/twinrail").stdout == "660 root:twinrail\n"


@pytest.mark.lab(kernel="uml", shared_ram=False)
def test_user_mode_linux_takes_input_beyond_its_terminal_s_buffer(lab):
    test_binary_data_survives_a_round_trip(lab)
