# SPDX-License-Identifier: MIT
"""The cluster addresses, on a ring of four.

outside ---- node0 ==== node1        `outside` is a namespace of node0 that stands for the
               ||        ||          management network. Two lines are a cable's two halves.
             node3 ==== node2
"""

import json
import re
import time

import pytest
from setup_shapes import A, B, sh, status, until
from setup_ways import report, setup
from twrlab import docker, tools
from twrlab.host import CHECKOUT

pytestmark = pytest.mark.lab(topology="ring", nodes=4)
SYSTEM = pytest.mark.lab(topology="ring", nodes=4, system=True)
ADDRESSES = [f"10.214.0.{node + 1}" for node in range(4)]
PING = "/run/lab/bin/busybox ping -c 1 -W 1"
OUTSIDE = "ip netns exec outside"
KERNEL = """ip -4 -brief address | sed 's,@if[0-9]*,,;s,  *, ,g' | sort
    ip rule; ip -4 route show table all | sort
    cd /proc/sys/net/ipv4; grep . fib_multipath_hash_policy conf/*/forwarding conf/*/arp_announce
    find /var/lib/twinrail /etc/sysctl.d -name address -o -name "zz-*" """
GIDS = "grep -v '^[0:]*$' /sys/class/infiniband/*/ports/1/gids/[0-9]"


def everywhere(lab, script):
    return lab.each(lambda node: sh(lab, node, script))


def passes(lab, node, script):
    return not lab.on(node, "sh", "-ec", script, check=False, timeout=120).returncode


def all_reach_all(lab, command=PING + " $to"):
    script = f"for to in {' '.join(ADDRESSES)}; do {command}; done"
    return all(lab.each(lambda node: passes(lab, node, script)))


def done(lab, *words):
    said = report(lab, "--yes", "--no-enable", *words)
    assert said["result"] == "done", said["errors"]
    return said


def echoes(lab, node, where=""):
    """How many pings have come in, answered or not."""
    names, values = sh(lab, node, f"{where} grep ^Icmp: /proc/net/snmp").splitlines()
    return int(values.split()[names.split().index("InEchos")])


def connect_outside(lab):
    """Both sides get routes through node0, so only its rules can keep them apart."""
    sh(
        lab,
        0,
        f"""ip netns add outside; ip link add lan up type veth peer name lan netns outside
        ip address add 192.168.1.1/24 dev lan; {OUTSIDE} ip address add 192.168.1.2/24 dev lan
        {OUTSIDE} ip link set lan up; {OUTSIDE} ip route add default via 192.168.1.1""",
    )
    sh(lab, 1, f"ip route add 192.168.1.0/24 via {lab.address(0, 0, 'a')}")


def leaks(lab):
    """Which of four pings get across: from outside and to it, with each kind of node1's address."""
    half = lab.address(1, 1, "a")
    # node1's own rules would stop its cluster address before node0 saw it.
    sh(lab, 1, "ip rule add priority 1 to 192.168.1.0/24 lookup main")
    ping = PING.replace("-W 1", "-w 1")
    found = []
    for kind, address in (("cluster", ADDRESSES[1]), ("half", half)):
        before = echoes(lab, 1), echoes(lab, 0, OUTSIDE)
        inwards = lab.start(0, "sh", "-c", f"{OUTSIDE} {ping} {address}")
        sh(lab, 1, f"{ping} -I {address} 192.168.1.2", check=False)
        inwards.wait()
        found += [f"to {kind}"] * (echoes(lab, 1) > before[0])
        found += [f"from {kind}"] * (echoes(lab, 0, OUTSIDE) > before[1])
    sh(lab, 1, "ip rule del priority 1")
    return found


@pytest.mark.lab(fresh=True)
def test_every_pair_talks_round_a_pulled_cable_and_nothing_leaks(lab):
    connect_outside(lab)
    everywhere(lab, "cd /proc/sys/net/ipv4/conf/all; echo 0 >arp_announce; echo 1 >rp_filter")
    before, gids = everywhere(lab, KERNEL), everywhere(lab, GIDS)
    assert [node["address"] for node in done(lab)["nodes"]] == ADDRESSES
    until(lambda: all_reach_all(lab), 10)
    assert everywhere(lab, GIDS) == gids
    said = status(lab, 0)
    assert [said["address"], *(peer["address"] for peer in said["peers"])] == ADDRESSES
    assert re.search(rf"^node2 +{ADDRESSES[2]}$", sh(lab, 0, "twinrail status"), re.M)
    flows = f"for port in $(seq 32); do ip route get {ADDRESSES[1]} ipproto tcp sport $port; done"
    assert set(re.findall(r"dev (\S+) .*src (\S+)", sh(lab, 0, flows))) == {
        (A, ADDRESSES[0]),
        (B, ADDRESSES[0]),
    }

    lab.cable(0, 0, "down")
    until(lambda: all_reach_all(lab), 10)
    lab.cable(0, 0, "up")
    until(lambda: A in sh(lab, 0, flows) and all_reach_all(lab))

    sh(lab, 0, "echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter")
    sh(lab, 1, "echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter")
    assert leaks(lab) == []

    # As wg-quick does, with no priority.
    sh(lab, 0, "ip route add default dev lan table 51; ip rule add not fwmark 51 lookup 51")
    until(lambda: sh(lab, 0, "ip rule").splitlines()[-3].endswith("lookup 51"))
    until(lambda: all_reach_all(lab), 10)
    assert leaks(lab) == []
    sh(lab, 0, "ip rule del lookup 51; ip route flush table 51")

    done(lab, "--undo")
    assert everywhere(lab, KERNEL) == before


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_leaving_or_dropping_the_address_takes_its_rules_away(lab):
    held = "ip rule; ip link; grep 1 /proc/sys/net/ipv4/conf/*/forwarding || true"
    done(lab)
    # The owner's own rule for our table is not one of ours.
    sh(lab, 0, "ip rule add to 192.0.2.1 lookup 2130")
    until(lambda: sh(lab, 0, "ip rule").splitlines()[-3].endswith("to 192.0.2.1 lookup 2130"))
    # As Cilium does. Ahead of that rule, ours would refuse the node's own address.
    sh(lab, 0, "ip rule add priority 100 lookup local; ip rule del priority 0")
    sh(lab, 0, "ip rule add priority 500 to 192.0.2.2 lookup main")
    until(lambda: sh(lab, 0, "ip rule").splitlines()[1].startswith("490:"))
    sh(lab, 1, "labctl daemon stop; twinraild --drop-address")
    assert not re.search("2130|twinrail0|forwarding", sh(lab, 1, held))
    sh(lab, 1, "labctl daemon start")
    until(lambda: all_reach_all(lab))
    sh(lab, 3, "labctl daemon stop; echo 10.9.9.9 >/var/lib/twinrail/address; labctl daemon start")
    until(lambda: "10.9.9.9" in sh(lab, 3, KERNEL) and "10.214.0." not in sh(lab, 3, KERNEL))
    sh(lab, 2, "twinrail leave")
    until(lambda: not re.search("2130|twinrail0|forwarding", sh(lab, 2, held)))
    # As if the daemon had ended in the middle of a leave.
    sh(lab, 1, "labctl daemon stop; rm /var/lib/twinrail/cluster; labctl daemon start")
    until(lambda: not re.search("2130|twinrail0|forwarding", sh(lab, 1, held)))


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_a_node_goes_without_its_address_while_its_local_rule_is_late(lab):
    late = "ip rule add priority 32765 lookup local; ip rule del priority 0"
    done(lab)
    sh(lab, 1, "ip rule add priority 10 fwmark 1 lookup local")  # which few packets meet
    for move in late, f"labctl daemon stop; {late}; labctl daemon start":
        sh(lab, 1, move)
        until(lambda: not re.search("2130|twinrail0", sh(lab, 1, "ip rule; ip link")))
        assert "not in force: `ip rule`" in sh(lab, 1, "twinrail status")
        until(lambda: passes(lab, 0, f"{PING} {ADDRESSES[2]}"))
        sh(lab, 1, "ip rule add priority 0 lookup local; ip rule del priority 32765")
        until(lambda: all_reach_all(lab))
    sh(lab, 1, late)
    until(lambda: status(lab, 1)["address_fault"])
    assert "node1 is not in force: `ip rule`" in str(report(lab, "--yes", "--no-enable")["errors"])


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_the_owners_forwarding_stays_and_reaches_no_cluster_address(lab):
    connect_outside(lab)
    everywhere(lab, "echo 1 >/proc/sys/net/ipv4/ip_forward")
    sh(lab, 2, f"echo 0 >/proc/sys/net/ipv4/conf/{A}/forwarding")
    before = everywhere(lab, KERNEL)
    done(lab)
    assert leaks(lab) == ["to half", "from half"]
    assert re.search(rf"iif {A} .*unreachable", sh(lab, 2, "ip rule"))
    done(lab, "--undo")
    assert everywhere(lab, KERNEL) == before

    done(lab)
    sh(lab, 0, "echo 0 >/proc/sys/net/ipv4/ip_forward")
    until(lambda: sh(lab, 0, f"cat /proc/sys/net/ipv4/conf/{A}/forwarding") == "1\n")
    until(lambda: all_reach_all(lab), 10)
    assert leaks(lab) == []


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_a_renamed_half_forwards_nothing_more_and_stops_at_the_end(lab):
    connect_outside(lab)
    sh(lab, 0, "echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter")
    done(lab)
    sh(lab, 0, f"ip link set {A} down; ip link set {A} name fast; ip link set fast up")
    until(lambda: "iif fast" in sh(lab, 0, "ip rule") and all_reach_all(lab))
    assert leaks(lab) == []
    sh(lab, 0, "labctl daemon stop; ip link set fast down; ip link set fast name quick")
    sh(lab, 0, "ip link set quick up; labctl daemon start")
    until(lambda: "iif quick" in sh(lab, 0, "ip rule") and all_reach_all(lab))
    assert leaks(lab) == []
    sh(lab, 0, "twinrail leave")
    until(lambda: "2130" not in sh(lab, 0, "ip rule"))
    assert sh(lab, 0, "cat /proc/sys/net/ipv4/conf/quick/forwarding") == "0\n"


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_a_second_run_a_restart_and_a_replugged_nic_change_nothing(lab):
    everywhere(lab, "echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter")
    assert "cluster address none -> 10.214.0.3" in setup(lab, "--dry-run").stdout
    assert report(lab, "--no-enable", "--no-address")["result"] == "unchanged"
    done(lab)
    after = everywhere(lab, KERNEL)
    watcher = lab.start(0, "ip", "-4", "monitor", "link", "address", "route", "rule")
    assert report(lab, "--no-enable")["result"] == "unchanged"
    watcher.terminate()
    assert not watcher.communicate()[0]
    assert "GLOO_SOCKET_IFNAME=twinrail0" in sh(lab, 0, "twinrail env")

    sh(lab, 1, "labctl daemon stop")
    until(lambda: all_reach_all(lab), 4)  # before any route would lapse
    time.sleep(12)
    assert passes(lab, 0, f"{PING} {ADDRESSES[1]}; {PING} {ADDRESSES[2]}")
    sh(lab, 1, "labctl daemon start")
    lab.nic(2, "remove")
    lab.nic(2, "add")
    until(lambda: everywhere(lab, KERNEL) == after and all_reach_all(lab))


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_they_move_from_a_new_network_and_back_if_the_run_fails(lab):
    def findings():
        said = json.loads(sh(lab, 0, "twinrail doctor --json", check=False))
        return {finding["id"] for finding in said["findings"] if finding["severity"] != "info"}

    known = findings()
    done(lab)
    assert findings() <= known
    sh(lab, 2, "ip link add lan up type dummy; ip address add 10.214.0.200/25 dev lan")
    setup(lab, "--yes", "--no-enable", hook=lambda _, order: order != "commit")
    until(lambda: all_reach_all(lab))
    assert [node["address"] for node in done(lab)["nodes"]] == [
        address.replace(".0.", ".1.") for address in ADDRESSES
    ]
    sh(lab, 0, f"{PING} 10.214.1.3")
    assert "10.214.0." not in sh(lab, 0, KERNEL)


@pytest.mark.long
@pytest.mark.lab(fresh=True)
def test_the_far_node_is_set_up_through_a_jump_host(lab):
    docker.start_ssh(lab)
    lab.on(0, "twinrail", "setup", "--yes", "--no-enable", "node1", "node2", "node3", timeout=300)
    until(lambda: all_reach_all(lab))


SSH = "ssh -o HostKeyAlias=node0 -o ConnectTimeout=30 -n $to true"
UNIT = (CHECKOUT / "debian/twinrail.twinraild.service").read_text()
PORTS = "--port rocep1s0f0,roceP2p1s0f0 --port rocep1s0f1,roceP2p1s0f1"


def start_unit(lab, node):
    """The packages' unit, whose sandbox the routes and iptables must get through."""
    unit = UNIT.replace("/usr/bin/twinraild", f"/usr/local/bin/twinraild {PORTS}")
    lab.on(node, "tee", "/etc/systemd/system/twinraild.service", input=unit)
    sh(lab, node, "systemctl daemon-reload; systemctl start twinraild")


@pytest.mark.long
@SYSTEM
def test_every_pair_can_ssh_beside_docker_and_ufw_and_after_a_reboot(lab):
    def run(*words):
        return lab.on(0, "twinrail", "setup", "--yes", "--no-enable", *words, timeout=300)

    def prepare(node):
        sh(lab, node, "labctl daemon stop")
        start_unit(lab, node)

    tools.install_firewalls(lab)
    lab.each(prepare)
    run("node1", "node2", "node3")
    assert all_reach_all(lab, SSH)

    # Each pair of opposite nodes now has a policy of DROP between them, whichever way they go.
    for node in (0, 3):
        tools.start_dockerd(lab, node)
    for node in (1, 2):
        sh(lab, node, "ufw allow 4791/udp")  # soft-RoCE goes through the firewall, unlike a NIC's
        sh(lab, node, "ufw allow in on enP7s7 to any port 22; ufw --force enable; ufw reload")
    assert all("-P FORWARD DROP" in rules for rules in everywhere(lab, "iptables -S FORWARD"))
    lab.cable(0, 0, "down")
    until(lambda: all_reach_all(lab))
    assert all_reach_all(lab, SSH)
    assert not passes(lab, 3, SSH.replace("30", "3").replace("$to", lab.address(2, 0, "a")))
    lab.cable(0, 0, "up")
    sh(lab, 3, "iptables --flush")
    until(lambda: "-j twinrail" in sh(lab, 3, "iptables -S FORWARD"))

    lab.each(lambda node: (lab.reboot(node), start_unit(lab, node)))
    for node in (1, 2):
        sh(lab, node, "ufw --force enable")
    until(lambda: all_reach_all(lab))
    assert all_reach_all(lab, SSH)
    assert everywhere(lab, "sysctl -n net.ipv4.fib_multipath_hash_policy") == ["1\n"] * 4

    run("--undo")
    assert not re.search("twinrail|2130", "".join(everywhere(lab, "iptables -S; ip rule; ip link")))
