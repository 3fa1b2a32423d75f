# SPDX-License-Identifier: MIT
"""`twinrail setup` over real ssh and sudo, with real netplan, networkd and NetworkManager.

The shapes are the network files that Spark owners have. Each is written as an owner would.
"""

import json

import pytest
from setup_shapes import (
    A1,
    B1,
    HALVES,
    A,
    B,
    assert_sound,
    rails_up,
    sh,
    state,
    states,
    status,
    until,
)
from twrlab.system_files import MANAGEMENT

pytestmark = pytest.mark.lab(system=True)
LONG = pytest.mark.long
NETWORKD, NM, KEYFILES = "networkd", "NetworkManager", "keyfiles"
KEYFILE_FOLDER = "/etc/NetworkManager/system-connections"


def static(address, **more):
    return {"addresses": [address], **more}


JUMBO = {"mtu": 9000, "link-local": []}
# For each half its netplan settings, with N for the node's number from 1; and the halves that
# must keep their addresses.
SHAPES = {
    "link-local": ({A: {"link-local": ["ipv4"]}, A1: {"link-local": ["ipv4"]}}, []),
    "no-mtu": ({A: static("192.168.100.N/24"), B: static("192.168.101.N/24")}, [A, B]),
    "one-subnet": ({A: static("192.168.100.N/24"), B: static("192.168.100.1N/24")}, [A]),
    "jumbo": ({A: static("10.7.0.N/24", **JUMBO), B: static("10.7.1.N/24", **JUMBO)}, [A, B]),
    "slash-30": ({A: static("10.8.0.N/30"), B: static("10.8.1.N/30")}, [A, B]),
    "second-only": ({B: static("192.168.101.N/24")}, [B]),
    "nothing": ({}, []),
}


def keyfile(half, settings):
    return (
        f"[connection]\nid=mine-{half}\ntype=ethernet\ninterface-name={half}\n"
        f"[ipv4]\nmethod=manual\naddress1={settings['addresses'][0]}\ndns-search=example.org;\n"
    )


def use_manager(lab, node, manager):
    """Under NetworkManager the management interface is its own too, as on a Spark."""
    renderer = NETWORKD if manager == NETWORKD else NM
    text = f"network: {{version: 2, renderer: {renderer}}}"
    networkd = "systemd-networkd.socket systemd-networkd"
    start, stop = (networkd, NM) if manager == NETWORKD else (NM, networkd)
    sh(
        lab,
        node,
        f"""[ "$(cat /etc/netplan/00-renderer.yaml)" != '{text}' ] || exit 0
        echo '{text}' >/etc/netplan/00-renderer.yaml; rm -f /etc/netplan/40-cx7.yaml
        systemctl disable --now {stop}; ip -4 address flush dev {MANAGEMENT}
        rm -rf /run/NetworkManager/devices; /lib/netplan/generate
        udevadm trigger -s net --settle; systemctl enable --now {start}
        [ {start.split()[0]} != {NM} ] || until nmcli connection reload; do sleep 1; done""",
    )


def install(lab, manager, halves_of, nodes=8):
    """Gives every node its files and no others, and waits until they are in force."""

    def one(node):
        use_manager(lab, node, manager)
        halves = json.loads(json.dumps(halves_of(node)).replace("N/", f"{node + 1}/"))
        files = {"/etc/netplan/40-cx7.yaml": json.dumps({"network": {"ethernets": halves}})}
        if manager == KEYFILES:
            files = {f"{KEYFILE_FOLDER}/{h}.nmconnection": keyfile(h, s) for h, s in halves.items()}
        writes = "\n".join(f"printf %s '{text}' >{path}" for path, text in files.items())
        reload = "networkctl reload; networkctl reconfigure " + " ".join(HALVES)
        sh(
            lab,
            node,
            f"""twinrail leave; umask 077; rm -f /var/lib/twinrail/setup {KEYFILE_FOLDER}/*
            rm -f /var/lib/twinrail/address; while ip rule | grep -q ^213; do sleep .1; done
            rm -f /etc/netplan/40-cx7.yaml /etc/netplan/zz-*; /lib/netplan/generate
            {"networkctl reload" if manager == NETWORKD else "nmcli connection reload"}
            for half in {" ".join(HALVES)}; do
                ip -4 address flush dev $half; ip link set $half mtu 1500
                {"ip link set $half down" if manager == NETWORKD else ""}
            done
            {writes}
            umask 022; /lib/netplan/generate
            {reload if manager == NETWORKD else "nmcli connection reload"}""",
        )
        waiting = [half for half in halves if half in (A, B) or len(lab.nodes) > 2]
        for half in waiting if manager != NETWORKD else ():
            name = f"mine-{half}" if manager == KEYFILES else f"netplan-{half}"
            lab.on(node, "nmcli", "connection", "up", name)
        until(lambda: all(state(lab, node)[name][2] for name in [MANAGEMENT, *waiting]))

    lab.each(lambda node: node < nodes and one(node))


def setup(lab, *words):
    """As the owner types it: not as root, so through sudo here and there."""
    result = lab.on(0, "twinrail", "setup", "--json", *words, user=True, check=False, timeout=400)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def expect(result, said):
    assert said["result"] == result, said
    return said


def files(lab):
    """Every network file, with its content."""
    script = f"find /etc/netplan {KEYFILE_FOLDER} -mindepth 1 | sort | xargs -r md5sum"
    return lab.each(lambda node: sh(lab, node, script).splitlines())


def settled(lab):
    """A leased or link-local address may come back as another of its subnet."""

    def subnet(address):
        return address[:8] if address.startswith(("169.254.", "10.50.0.")) else address

    return [
        {name: (up, mtu, [*map(subnet, addresses)]) for name, (up, mtu, addresses) in node.items()}
        for node in states(lab)
    ]


def restart(lab, how):
    lab.each(lambda node: (lab.reboot(node, how), lab.on(node, "labctl", "start")))


def go_through(lab, manager, kept, hosts=("node1",), neighbours=1, reboot=False):
    before, owners = settled(lab), files(lab)
    watchers = [
        lab.start(n, "ip", "-4", "monitor", "address", "dev", MANAGEMENT) for n in lab.nodes
    ]

    said = expect("done", setup(lab, "--yes", *hosts))
    assert said["rails"] == (len(hosts) + 1) * neighbours
    after = settled(lab)
    for node in range(len(hosts) + 1):
        assert [*rails_up(lab, node).values()] == [[4096, 4096]] * neighbours
        assert [after[node][half][2] for half in kept] == [before[node][half][2] for half in kept]
    for was, now in zip(owners, files(lab), strict=True):
        ours = "/twinrail-en" if manager == KEYFILES else "/etc/netplan/zz-twinrail.yaml"
        assert [line for line in now if ours not in line] == was
    expect("unchanged", setup(lab))
    for watcher in watchers:
        watcher.terminate()
        assert "Deleted" not in watcher.communicate()[0]

    if reboot:
        restart(lab, "cut")
        until(lambda: settled(lab) == after and rails_up(lab, 0) == {"node1": [4096, 4096]})
        expect("unchanged", setup(lab))
    if len(hosts) + 1 == len(lab.nodes):
        assert_sound(lab, neighbours)

    expect("done", setup(lab, "--undo", "--yes"))
    assert settled(lab) == before and files(lab) == owners
    assert not status(lab, 1)["joined"]


def case(manager, shape, *marks):
    return pytest.param(manager, shape, marks=marks)


@pytest.mark.parametrize(
    ("manager", "shape"),
    [
        *(case(NETWORKD, shape, LONG) for shape in SHAPES if shape != "slash-30"),
        case(NM, "one-subnet", LONG),
        *(case(NM, shape, LONG) for shape in ("link-local", "slash-30", "second-only", "nothing")),
        *(case(KEYFILES, shape, LONG) for shape in ("one-subnet", "slash-30")),
    ],
)
def test_shape(lab, manager, shape):
    halves, kept = SHAPES[shape]
    install(lab, manager, lambda _: halves)
    go_through(lab, manager, kept)


@LONG
@pytest.mark.parametrize("manager", [NETWORKD, NM, KEYFILES])
def test_power_cut_on_trial_leaves_the_old_and_after_the_commit_the_new(lab, manager):
    halves, kept = SHAPES["one-subnet"]
    install(lab, manager, lambda _: halves)
    before, owners = settled(lab), files(lab)
    lab.each(lambda node: lab.on(node, "sync"))
    run = lab.start(0, "twinrail", "setup", "--yes", "node1", user=True)
    sh(lab, 1, f"until ip -4 address show {B} | grep -q 10.213; do sleep .1; done")
    lab.reboot(1, "cut")
    lab.on(1, "labctl", "start")
    assert run.wait(200) == 1
    until(lambda: settled(lab) == before)
    assert files(lab) == owners
    lab.each(lambda node: lab.on(node, "twinrail", "leave"))
    go_through(lab, manager, kept, reboot=True)


@LONG
def test_addresses_set_by_hand_are_made_to_last_and_come_back_by_hand(lab):
    install(lab, NM, lambda _: {})
    for node in lab.nodes:
        for number, half in enumerate((A, B)):
            sh(lab, node, f"nmcli device disconnect {half} || true")
            sh(lab, node, f"ip address add 10.6.{number}.{node + 1}/24 dev {half}")
    go_through(lab, NM, [A, B])


FIREWALL = """nft -f - <<END
flush ruleset
table inet wall {{
    chain in {{
        type filter hook input priority 0
        {}
        meta l4proto tcp drop
    }}
}}
END"""


@LONG
def test_behind_a_firewall_that_lets_only_ssh_through(lab):
    install(lab, NETWORKD, lambda _: SHAPES["one-subnet"][0])
    rule = f"iifname {MANAGEMENT} tcp dport 22 accept; iifname {MANAGEMENT} tcp sport 22 accept"
    lab.each(lambda node: sh(lab, node, FIREWALL.format(rule)))
    go_through(lab, NETWORKD, [A])
    lab.each(lambda node: lab.on(node, "nft", "flush", "ruleset"))


@LONG
def test_behind_a_firewall_that_drops_all_tcp(lab):
    install(lab, NETWORKD, lambda _: {})
    lab.each(lambda node: sh(lab, node, FIREWALL.format("")))
    said = expect("refused", setup(lab, "--yes", "node1"))
    assert "timed out" in said["errors"][0] and "--local" in " ".join(said["errors"])
    lab.each(lambda node: lab.on(node, "twinrail", "setup", "--local", "--yes"))
    lab.on(1, "twinrail", "join", lab.on(0, "twinrail", "invite").stdout.strip())
    until(lambda: rails_up(lab, 0) == {"node1": [1024, 1024]})
    lab.each(lambda node: lab.on(node, "nft", "flush", "ruleset"))


@LONG
def test_ssh_over_a_half_leaves_that_half_alone(lab):
    install(lab, NETWORKD, lambda _: SHAPES["one-subnet"][0])
    before = states(lab)
    config = "Host far\nHostName 192.168.100.2\nHostKeyAlias node1\nBindAddress 192.168.100.1\n"
    sh(lab, 0, f"printf '{config}' >~lab/.ssh/config")
    said = expect("done", setup(lab, "--yes", "far"))
    assert "carries an ssh session" in " ".join(said["notes"])
    assert [node[A] for node in states(lab)] == [node[A] for node in before]
    assert_sound(lab, mtu=1024)
    assert expect("done", setup(lab, "--undo", "--yes"))["nodes"][1]["host"] == "far"


@LONG
def test_networkd_is_not_reloaded_where_that_would_cost_another_interface_an_address(lab):
    install(lab, NETWORKD, lambda _: SHAPES["one-subnet"][0])
    extra = f"192.168.2.1/24 dev {MANAGEMENT}"
    sh(lab, 1, f"ip address add {extra}; sleep 3; /lib/netplan/generate")
    assert f"would interrupt {MANAGEMENT}" in " ".join(setup(lab, "-n", "node1")["notes"])
    go_through(lab, NETWORKD, [A])
    sh(lab, 1, f"ip address del {extra}")


_TYPIST = """
import os, pty, sys
pid, terminal = pty.fork()
if not pid:
    os.execvp("sh", ["sh", "-c", sys.argv[1]])
answers, seen = [b"wrong", b"open sesame"], b""
try:
    while more := os.read(terminal, 999):
        os.write(1, more)
        seen += more
        if seen.endswith(b"node1: "):
            os.write(terminal, answers.pop(0) + b"\\n")
except OSError:
    pass  # the terminal has been hung up
"""


@LONG
def test_the_users_agent_is_found_behind_sudo_and_a_remote_password_is_asked_for(lab):
    install(lab, NETWORKD, lambda _: SHAPES["no-mtu"][0])
    rule = "/etc/sudoers.d/zz"
    sh(lab, 1, f"echo 'lab:open sesame' | chpasswd; echo 'lab ALL=(ALL) PASSWD: ALL' >{rule}")
    assert "no terminal" in expect("refused", setup(lab, "-n", "node1"))["errors"][0]
    script = """export LOGNAME=lab; eval $(ssh-agent); cd ~lab/.ssh; key=$(ls id_* | head -n 1)
        ssh-add $key; mv $key away; sudo twinrail setup --dry-run node1; mv away $key
        ssh-agent -k"""
    seen = lab.on(0, "python3", "-c", _TYPIST, script, user=True, timeout=200).stdout
    sh(lab, 1, f"rm {rule}")
    assert "That was refused." in seen and "sesame" not in seen
    assert "node1 joins the cluster" in seen


@LONG
@pytest.mark.lab(topology="switch", nodes=3)
@pytest.mark.parametrize("manager", [NETWORKD, NM])
def test_shape_dhcp_on_a_switch(lab, manager):
    """Node 2 is the owner's router."""
    sh(
        lab,
        2,
        f"""[ ! -e /run/dnsmasq.pid ] || exit 0
        twinrail leave; labctl daemon stop; systemctl stop systemd-networkd.socket systemd-networkd
        ip address add 10.50.0.1/24 dev {A}; ip link set {A} up; ethtool -K {A} tx off
        dnsmasq --port=0 -i {A} --no-ping -F 10.50.0.100,10.50.0.199 -O option:router""",
    )
    install(lab, manager, lambda _: {A: {"dhcp4": True}, B: {"dhcp4": True}}, nodes=2)
    go_through(lab, manager, [A])


@LONG
@pytest.mark.lab(topology="ring", nodes=3)
def test_shape_ring_that_overlaps_the_lan(lab):
    def halves(node):
        ahead, behind = 2 * node, 2 * ((node + 2) % 3)
        subnets = {A: ahead, B: ahead + 1, A1: behind, B1: behind + 1}
        return {half: static(f"192.168.{subnet}.10N/24") for half, subnet in subnets.items()}

    install(lab, NM, halves)
    go_through(lab, NM, [A, A1], hosts=("node1", "node2"), neighbours=2)
