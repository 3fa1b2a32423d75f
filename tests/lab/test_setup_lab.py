# SPDX-License-Identifier: MIT
"""`twinrail setup` on nodes with no network manager. test_setup_system.py has those."""

import time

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
from setup_ways import report, setup

RING = pytest.mark.lab(topology="ring", nodes=4)
SWITCH = pytest.mark.lab(topology="switch", nodes=3)
SYSCTL = "/etc/sysctl.d/zz-twinrail.conf"
# A queue whose bucket is smaller than a frame drops it, as a switch without jumbo frames does.
NARROW = f"tc qdisc replace dev {B} root tbf rate 1gbit burst 4000 limit 4m"


def reset(lab, script=""):
    """Every node in no cluster, its halves up with no address; then `script`, with $N from 1."""
    fresh = f"""twinrail leave >/dev/null; rm -f /var/lib/twinrail/setup {SYSCTL}
        rm -f /var/lib/twinrail/address; while ip rule | grep -q ^213; do sleep .1; done
        ip link del lan 2>/dev/null || true
        for half in {" ".join(HALVES)}; do
            tc qdisc del dev $half root 2>/dev/null || true
            ip -4 address flush dev $half; ip link set $half mtu 1500 up
        done
        add() {{ ip address add $2 dev $1; }}
        lan() {{ ip link add lan up type ${{2-veth}}; add lan $1; }}
    """
    lab.each(lambda node: sh(lab, node, f"N={node + 1}\n{fresh}\n{script}"))
    return states(lab)


def hosts(lab):
    return [f"node{node}" for node in lab.nodes[1:]]


def done(lab, *words, **options):
    said = report(lab, "--yes", *words, **options)
    assert said["result"] == "done", said["errors"]
    return said


def assert_as_it_was(lab, before):
    assert states(lab) == before
    for node in lab.nodes:
        assert not status(lab, node)["joined"]
        assert not sh(
            lab,
            node,
            "ls /run/twinrail-setup /var/lib/twinrail | grep -x -e journal -e address -e setup.*",
            False,
        )


def test_nodes_with_nothing_set_are_asked_once_set_up_and_undone(lab):
    before = reset(lab, f"ip link set {A} down; ip link set {B} down")

    shown = setup(lab, "node1", "--dry-run")
    print(shown.stdout, shown.stderr)
    assert "no address -> 10.213.1.2/24, MTU 1500 -> 9000, set up" in shown.stdout
    assert max(map(len, shown.stdout.splitlines())) < 80
    assert_as_it_was(lab, before)

    result = setup(lab, "node1", input=" Yes\r\n")
    assert result.stdout.count("Go ahead?") == 1 and not result.returncode, result.stderr
    assert "2 rails are proved between 2 nodes" in " ".join(result.stdout.split())
    assert_sound(lab)

    after = states(lab)
    assert report(lab)["result"] == "unchanged"
    assert states(lab) == after

    done(lab, "--undo")
    assert_as_it_was(lab, before)
    assert report(lab, "--undo", "node1")["result"] == "unchanged"


def test_each_half_comes_to_answer_arp_for_itself_alone(lab):
    def arp_ignore():
        script = f"cd /proc/sys/net/ipv4/conf; cat all/arp_ignore {A}/arp_ignore {B}/arp_ignore"
        return set(lab.each(lambda node: "".join(sh(lab, node, script).split())))

    kernels = "for file in /proc/sys/net/ipv4/conf/*/arp_ignore; do echo 0 >$file; done"
    reset(lab, f"{kernels}; add {A} 10.9.0.$N/24; add {B} 10.9.1.$N/24")
    shown = setup(lab, "node1", "--dry-run").stdout
    assert shown.count("arp_ignore 0 -> 1") == 4 and shown.count(f"writes {SYSCTL}") == 2
    setup(lab, "node1", "--yes", hook=lambda _, order: order != "rails")
    assert arp_ignore() == {"000"}

    done(lab, "node1")
    assert arp_ignore() == {"011"}
    lab.each(lambda node: sh(lab, node, kernels))
    wrong, right = (sh(lab, 1, f"cat /sys/class/net/{half}/address").strip() for half in (A, B))
    sh(lab, 0, f"ip neighbour replace 10.9.1.2 dev {B} lladdr {wrong} nud reachable")
    assert [node["arp_ignore"] for node in done(lab)["nodes"]] == [True, True]
    assert arp_ignore() == {"011"} and right in sh(lab, 0, "ip neighbour show 10.9.1.2")
    assert report(lab)["result"] == "unchanged"

    lab.each(lambda node: sh(lab, node, f"{kernels}; /lib/systemd/systemd-sysctl {SYSCTL}"))
    assert arp_ignore() == {"011"}
    done(lab, "--undo")
    assert arp_ignore() == {"000"}
    sh(lab, 1, f"test ! -e {SYSCTL}")


@pytest.mark.parametrize("answer", ["n\n", "", "yesterday\n"])
@pytest.mark.long
def test_anything_but_yes_changes_nothing(lab, answer):
    before = reset(lab)
    assert report(lab, "node1", input=answer)["result"] == "declined"
    assert_as_it_was(lab, before)


def test_a_path_that_drops_jumbo_frames_keeps_its_mtu_until_asked_again(lab):
    reset(lab, f"add {A} 10.9.0.$N/24; add {B} 10.9.0.1$N/24; [ $N = 1 ] || {NARROW}")
    assert "drops jumbo frames" in " ".join(done(lab, "node1")["notes"])
    assert_sound(lab, mtu=1024)
    assert state(lab, 1)[A] == (True, 1500, ["10.9.0.2/24"])
    assert report(lab)["result"] == "unchanged"

    sh(lab, 1, f"tc qdisc del dev {B} root")
    done(lab, "--retest-mtu")
    assert_sound(lab)


@pytest.mark.long
def test_an_mtu_that_the_path_does_not_carry_is_lowered(lab):
    reset(lab, f"ip link set {A} mtu 9000; ip link set {B} mtu 9000; [ $N = 1 ] || {NARROW}")
    done(lab, "node1")
    assert_sound(lab, mtu=1024)


def test_a_failed_proof_rolls_every_node_back(lab):
    before = reset(lab, f"add {A} 10.9.0.$N/24; add {B} 10.9.0.1$N/24")

    def narrow_after_the_trial(node, order):
        if order == "apply":
            sh(lab, node, NARROW)
        return True

    said = report(lab, "node1", "--yes", hook=narrow_after_the_trial)
    assert said["result"] == "rolled-back", said["errors"]
    assert said["errors"][0] == f"frames of 9000 bytes do not get from {B} of node1 to node0"
    assert_as_it_was(lab, before)


STEPS = ["wake", "beacon", "arp", "confirm", "widen", "roll-back", "apply", "join", "rails"]
AGENTS = "grep -la 'setup.--agen[t]' /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3 | sort -n"


def cuts():
    for victim in ("ssh", "coordinator", "interrupt", "agent"):
        for step in [*STEPS, "commit"]:
            quick = (victim, step) in {("ssh", "commit"), ("coordinator", "rails")}
            # By then the coordinator has told its own node to commit.
            if step != "commit" or victim in ("ssh", "agent"):
                yield pytest.param(victim, step, marks=() if quick else pytest.mark.long)


@pytest.mark.parametrize(("victim", "step"), list(cuts()))
def test_a_death_at_any_step_rolls_every_node_back(lab, victim, step):
    before = reset(lab, f"add {A} 10.9.0.$N/24; add {B} 10.9.0.1$N/24; ip link set {B} down")
    struck = []

    def strike(node, order):
        if order != step or struck:
            return True
        struck.append(order)
        if victim == "agent":
            sh(lab, node, f"kill -KILL $({AGENTS} | tail -n 1)")
        elif victim != "ssh":
            sh(lab, 0, f"kill -{'INT' if victim == 'interrupt' else 'KILL'} $(cat /run/ways/pid)")
        return victim != "ssh"

    assert setup(lab, "node1", "--yes", hook=strike).returncode and struck
    assert_as_it_was(lab, before)


@pytest.mark.long
def test_a_node_that_hears_nothing_more_rolls_back_by_itself(lab):
    before = reset(lab)
    seen = []

    def fall_silent(node, order):
        if order == "rails" and not seen:
            seen.append(state(lab, node))
            time.sleep(36)
            seen.append(state(lab, node))
        return True

    assert report(lab, "node1", "--yes", hook=fall_silent)["result"] == "rolled-back"
    assert seen[0] != before[1] and seen[1] == before[1]
    assert_as_it_was(lab, before)


def test_the_half_with_the_default_route_is_not_touched(lab):
    before = reset(
        lab,
        f"""add {A} 192.168.1.$N/24; ip route add default via 192.168.1.254 dev {A}
        add {B} 192.168.1.1$N/24""",
    )
    assert "carries the default route" in " ".join(done(lab, "node1")["notes"])
    assert_sound(lab, mtu=1024)
    assert [node[A] for node in states(lab)] == [node[A] for node in before]


def test_it_refuses_while_any_rdma_job_runs(lab):
    before = reset(lab, f"add {A} 10.9.0.$N/24")
    job = ["ib_write_lat", "-d", "rocep1s0f0", "-x", "1", "-F", "-D", "60"]
    lab.start(1, *job)
    time.sleep(1)
    lab.start(1, *job, "localhost")
    until(lambda: "type RC" in sh(lab, 1, "rdma resource show qp"))
    said = report(lab, "node1", "--yes")
    assert said["result"] == "refused"
    assert said["errors"][0].startswith("a job is running on node1: ib_write_lat (process ")
    assert states(lab) == before


@pytest.mark.long
def test_it_refuses_while_a_twinrail_job_runs(lab):
    reset(lab)
    done(lab, "node1")
    lab.start(0, "twinrail", "bench", "allreduce", "--sizes", ",".join(["32M"] * 16))
    until(lambda: status(lab, 0)["jobs"])
    for words in ((), ("--undo",)):
        assert "a job is running on node0" in report(lab, "--yes", *words)["errors"][0]


def test_without_ssh_each_node_brings_up_its_own_halves(lab):
    reset(lab, f"ip link set {A} down; ip link set {B} down")
    lab.each(lambda node: lab.on(node, "twinrail", "setup", "--local", "--yes"))
    lab.on(1, "twinrail", "join", lab.on(0, "twinrail", "invite").stdout.strip())
    until(lambda: rails_up(lab, 0) == {"node1": [1024, 1024]})
    said = report(lab, "--yes", reach=[])
    assert said["result"] == "refused" and "no other node was reached" in said["errors"][0]
    assert "node1 was not reached" in said["notes"][0]
    assert rails_up(lab, 0) == {"node1": [1024, 1024]}


@pytest.mark.long
def test_a_half_in_a_bond_is_named(lab):
    reset(lab, f"lan 10.3.0.$N/24 bond; ip link set {B} down; ip link set {B} master lan")
    assert f"{B} of node0 is part of lan" in report(lab, "node1", "--yes")["errors"][0]


@pytest.mark.long
def test_a_newer_or_corrupt_undo_state_is_refused_and_kept(lab):
    reset(lab)
    for content, cause in (("twrsetup\\4\\0\\0\\0", "format version 4"), ("twrs", "is corrupt")):
        was = sh(lab, 1, f"printf '{content}' | tee /var/lib/twinrail/setup")
        assert cause in report(lab, "node1", "--yes")["errors"][0]
        assert sh(lab, 1, "cat /var/lib/twinrail/setup") == was


@RING
def test_a_ring_that_overlaps_the_lan_is_found_with_no_names_given(lab):
    before = reset(
        lab,
        f"""lan 192.168.1.1$N/24; next=$((N * 2 - 2)); last=$(((N + 2) % 4 * 2))
        add {A} 192.168.$next.1/24; add {B} 192.168.$((next + 1)).1/24
        add {A1} 192.168.$last.2/24; add {B1} 192.168.$((last + 1)).2/24""",
    )
    time.sleep(1.5)
    assert done(lab)["rails"] == 8
    assert_sound(lab, neighbours=2)
    moved = [
        (node, name)
        for node, now in enumerate(states(lab))
        for name in HALVES
        if now[name][2] != before[node][name][2]
    ]
    assert moved == [(0, B), (1, B1)]


@pytest.mark.lab(topology="dual")
@pytest.mark.long
def test_two_cables(lab):
    reset(lab)
    assert done(lab, "node1")["rails"] == 4
    assert_sound(lab, rails=4)


@SWITCH
@pytest.mark.long
def test_a_switch_takes_a_newcomer_at_an_address_that_is_free(lab):
    reset(lab, f"[ $N != 3 ] || add {A} 10.213.0.1/24")
    done(lab, "node1")
    assert state(lab, 0)[A][2] == ["10.213.1.1/24"]
    before = states(lab)
    assert done(lab, "node2")["rails"] == 6
    assert states(lab)[:2] == before[:2]
    assert state(lab, 2)["twinrail0"][2] == ["10.214.0.3/32"]
    assert_sound(lab, neighbours=2)
