# SPDX-License-Identifier: MIT
"""`twinrail doctor` on faults that are really there. Each test mends what it broke."""

import contextlib
import json
import subprocess
import tarfile
import time

import pytest
from twrlab.cluster import wait_until_ready

RATE = 50
THROTTLED = RATE * 12 // 100
A, B = "enp1s0f0np0", "enP2p1s0f0np0"
DEVICE_A, DEVICE_B = "rocep1s0f0", "roceP2p1s0f0"

pytestmark = pytest.mark.lab(rate=RATE)


def doctor(lab, *flags, node=0, env=(), user=True):
    words = ["env", *env, "twinrail", "doctor", "--json", *flags]
    done = lab.on(node, *words, user=user, check=False, timeout=180)
    report = json.loads(done.stdout)
    assert done.returncode == any(found["severity"] == "fault" for found in report["findings"])
    return report


def alarms(report):
    return [(f["id"], f["where"]) for f in report["findings"] if f["severity"] != "info"]


def unknown(report, check):
    return [skip["reason"] for skip in report["skipped"] if skip["id"] == check]


def verdicts(report):
    return {rail["verdict"] for rail in report["rails"]}


def until(lab, holds, **how):
    deadline = time.monotonic() + 40
    while not holds(report := doctor(lab, **how)):
        assert time.monotonic() < deadline, json.dumps(report, indent=1)
        time.sleep(0.3)
    return report


def only(lab, *wanted, **how):
    """Waits until exactly these are the warnings and faults, and returns the first."""
    report = until(lab, lambda report: alarms(report) == list(wanted), **how)
    return report["findings"][0] if wanted else None


def sh(lab, node, script):
    lab.on(node, "sh", "-ec", script)


@contextlib.contextmanager
def broken(lab, node, damage, repair):
    sh(lab, node, damage)
    yield
    sh(lab, node, repair)
    wait_until_ready(lab)
    only(lab)


def set_rate(lab, node, mbit):
    for side in "ab":
        lab.rate(node, 0, side, mbit)


def shape(netdev, burst="64k"):
    return f"tc qdisc replace dev {netdev} root tbf rate {RATE}mbit burst {burst} limit 4m"


def test_a_healthy_pair_is_probed_unasked_and_raises_nothing(lab):
    report = until(lab, lambda report: verdicts(report) == {"fine"})
    assert (alarms(report), len(report["rails"])) == ([], 4)
    assert not unknown(report, "nic-throttled") + unknown(report, "firewall")
    assert "--probe" in unknown(report, "duplex-degraded")[0]

    report = doctor(lab, "--probe")
    assert (alarms(report), verdicts(report)) == ([], {"fine"})
    assert all(rail["duplex_mbit_s"] for rail in report["rails"])
    text = lab.on(1, "twinrail", "doctor", user=True).stdout
    assert max(map(len, text.splitlines())) <= 80


def test_a_throttled_sender_is_named_and_its_peer_is_not(lab):
    set_rate(lab, 1, THROTTLED)
    report = doctor(lab, "--probe", "--save", "/tmp/bundle.tar")
    assert alarms(report) == [("nic-throttled", "node1, sending")]
    assert "node0" not in json.dumps(report["findings"][0])
    assert alarms(doctor(lab, node=1)) == alarms(report)

    lab.on(0, "cp", "/tmp/bundle.tar", lab.share)
    with tarfile.open(lab.share / "bundle.tar") as bundle:
        bundle.extractall(lab.share / "bundle", filter="data")
    saved = "".join(file.read_text() for file in (lab.share / "bundle").iterdir())
    assert not [word for word in ("node0", "node1", "10.1.0.", "10.1.1.") if word in saved]
    assert alarms(doctor(lab, "--root", lab.share / "bundle")) == [
        ("nic-throttled", "host-2, sending")
    ]

    # A link that comes up again has no result until the daemon has taken one.
    set_rate(lab, 1, RATE)
    set_rate(lab, 0, THROTTLED)
    lab.cable(0, 0, "down")
    report = until(lab, lambda report: unknown(report, "all"))
    assert [check for check, _ in alarms(report)] == ["no-carrier"]
    lab.cable(0, 0, "up")
    only(lab, ("nic-throttled", "node0, sending"))
    set_rate(lab, 0, RATE)
    assert alarms(doctor(lab, "--probe")) == []


@pytest.mark.parametrize("busy", [pytest.param(0, marks=pytest.mark.long), 1])
def test_a_probe_that_was_short_of_cpu_proves_nothing(lab, busy):
    loops = [lab.start(busy, "sh", "-c", "while :; do :; done") for _ in range(4)]
    set_rate(lab, 1, THROTTLED)
    # A node that is both throttled and starved may not answer in time, which is another reason.
    for _ in range(8):
        report = doctor(lab, "--probe")
        reasons = " ".join(unknown(report, "nic-throttled"))
        if alarms(report) or "does not answer" not in reasons:
            break
    set_rate(lab, 1, RATE)
    for loop in loops:
        loop.terminate()
        loop.wait()
    assert alarms(report) == []
    assert "short of CPU" in reasons


def test_packet_loss_is_not_taken_for_a_throttle(lab):
    sh(lab, 1, f"tc qdisc replace dev {B} root netem rate {RATE}mbit loss 8%")
    assert alarms(doctor(lab, "--probe")) == [("packet-loss", f"node1, {B} ({DEVICE_B})")]
    sh(lab, 1, shape(B))
    wait_until_ready(lab)
    assert alarms(doctor(lab, "--probe")) == []


def test_no_probe_runs_beside_a_job(lab):
    stop = lab.share / "stop"
    ranks = [lab.start(n, "twr-test-client", "reduce", n, stop, user=True) for n in lab.nodes]
    for rank in ranks:
        assert rank.stdout.readline() == "0\n", rank.stderr.read()
    report = doctor(lab, "--probe")
    stop.touch()
    assert [rank.wait(timeout=60) for rank in ranks] == [0, 0]
    assert alarms(report) == []
    assert "the probe did not run" in unknown(report, "nic-throttled")[0]


def test_mtus_that_differ(lab):
    with broken(lab, 1, f"ip link set {B} mtu 1500", f"ip link set {B} mtu 9000"):
        found = only(lab, ("mtu-mismatch", f"node1, {B} ({DEVICE_B})"))
        assert "1500" in found["evidence"]
        assert "9000" in found["evidence"]


def test_a_path_that_drops_jumbo_frames(lab):
    # The shaper drops what is larger than its bucket.
    with broken(lab, 1, shape(A, burst="2k"), shape(A)):
        assert "jumbo" in only(lab, ("mtu-mismatch", f"node1, {A} ({DEVICE_A})"))["evidence"]


def test_a_shared_subnet(lab):
    address = f"10.1.0.102/24 dev {B}"
    with broken(lab, 1, f"ip address add {address}", f"ip address del {address}"):
        only(lab, ("shared-subnet", f"node1, {A} and {B}"))


def test_a_subnet_that_another_node_routes_elsewhere(lab):
    with broken(lab, 1, "ip route add 10.1.1.128/25 dev lo", "ip route del 10.1.1.128/25"):
        only(lab, *[("lan-overlap", f"node{node}, {B} ({DEVICE_B})") for node in lab.nodes])


def test_a_dead_half(lab):
    with broken(lab, 1, f"ip link set {B} down", f"ip link set {B} up"):
        found = only(lab, ("half-idle", f"node1, {B} ({DEVICE_B})"))
        assert f"ip link set {B} up" in found["fix"]


def test_a_firewall(lab):
    rules = (
        "nft add table inet guard; "
        "nft 'add chain inet guard in { type filter hook input priority 0; }'; "
        "nft 'add rule inet guard in tcp flags & (syn | ack) == syn drop'"
    )
    with broken(lab, 1, rules, "nft delete table inet guard"):
        assert f"ufw allow in on {A}" in only(lab, ("firewall", "node1"))["fix"]


def test_a_silent_peer_is_unknown(lab):
    signal = "kill -{} $(cat /run/twinraild.pid)"
    with broken(lab, 1, signal.format("STOP"), signal.format("CONT")):
        report = doctor(lab)
        assert (report["health"], alarms(report)) == ("unknown", [])
        assert "node1 does not answer" in unknown(report, "all")[0]


def test_a_moved_gid(lab):
    def slot():
        table = f"/sys/class/infiniband/{DEVICE_B}/ports/1/gids"
        return lab.on(0, "sh", "-c", f"grep -l ffff:0a01:0101 {table}/?").stdout.strip()[-1]

    pinned = {"env": [f"NCCL_IB_GID_INDEX={slot()}"]}
    assert alarms(doctor(lab, **pinned)) == []
    address, other = (f"10.{n}.1.1/24 dev {B}" for n in (1, 9))
    sh(lab, 0, f"ip a del {address}; sleep 0.3; ip a add {other}; sleep 0.3; ip a add {address}")
    sh(lab, 0, f"sleep 0.3; ip a del {other}")
    found = only(lab, ("gid-pinned", "node0, this shell"), **pinned)
    assert f"the address is in slot {slot()}" in found["evidence"]
    only(lab)


def test_a_bond_hides_what_it_causes(lab):
    bond = f"ip link add bond9 type bond; ip link set {B} down; ip link set {B} master bond9"
    with broken(lab, 1, bond, f"ip link del bond9; ip link set {B} mtu 9000 up"):
        only(lab, ("linux-bond", f"node1, {B}"))


def test_a_card_that_comes_and_goes_during_the_check(lab):
    loop = "while [ ! -e /tmp/stop ]; do twinrail doctor --json || [ $? = 1 ] || exit 9; done"
    running = lab.start(0, "sh", "-c", loop + " >/tmp/reports", stdin=subprocess.DEVNULL)
    lab.nic(0, "remove")
    only(lab, ("nic-absent", "node0"))
    lab.nic(0, "add")
    lab.on(0, "touch", "/tmp/stop")
    assert running.wait(timeout=60) == 0
    reports = lab.on(0, "cat", "/tmp/reports").stdout.splitlines()
    assert "good" not in {json.loads(report)["health"] for report in reports}


@pytest.mark.long
@pytest.mark.lab(topology="switch", nodes=4, rate=20, backend="kernel,verbs")
def test_a_switch_tells_a_sender_from_a_path(lab):
    for side in "ab":
        lab.rate(2, 0, side, 3)
    report = doctor(lab, "--probe", node=1)
    assert alarms(report) == [("nic-throttled", "node2, sending")]
    unwell = {rail["from"] for rail in report["rails"] if rail["verdict"] != "fine"}
    assert unwell == {"node2"}, json.dumps([unknown(report, "nic-throttled"), report["rails"]])
    assert len(report["rails"]) == 24


@pytest.mark.lab(topology="ring", nodes=4, rate=None)
def test_a_ring_is_checked_from_any_node(lab):
    report = until(lab, lambda report: sum(node["answered"] for node in report["nodes"]) == 4)
    assert [found["id"] for found in report["findings"]] == ["not-adjacent"]
    assert "node0 and node2" in report["findings"][0]["evidence"]
    assert "speed is not known" in unknown(report, "nic-throttled")[0]


@pytest.mark.long
@pytest.mark.lab(topology="switch", nodes=8, rate=20)
def test_eight_nodes_are_probed_whole(lab):
    for flags in ([], ["--probe"]):
        start = time.monotonic()
        report = doctor(lab, *flags)
        print("doctor", *flags, f"took {time.monotonic() - start:.2f} s")
    assert (alarms(report), verdicts(report), len(report["rails"])) == ([], {"fine"}, 112)
