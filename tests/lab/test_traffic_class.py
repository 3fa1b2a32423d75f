# SPDX-License-Identifier: MIT
"""The traffic class, as the IP headers of the RDMA packets that each node sends show it."""

import contextlib
import subprocess
import sys

import pytest
from test_collective import assert_passed
from test_daemon_lab import eventually, status
from test_relay import run_job
from twrlab.cluster import wait_until_ready
from twrlab.faults import Job

# Prints the classes that it has seen, once its standard input ends.
SNIFFER = """
import select, socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
seen = set()
print(flush=True)
while sys.stdin not in select.select([wire, sys.stdin], [], [])[0]:
    ip, (_, kind, way, *_) = wire.recvfrom(24)
    if (kind, way, ip[9], ip[22:]) == (0x800, socket.PACKET_OUTGOING, 17, (4791).to_bytes(2)):
        seen.add(ip[1])
print(*seen)
"""


@contextlib.contextmanager
def classes_sent(lab):
    words = [sys.executable, "-c", SNIFFER]
    sniffers = [lab.start(node, *words, stdin=subprocess.PIPE) for node in lab.nodes]
    for sniffer in sniffers:
        assert sniffer.stdout.readline(), sniffer.stderr.read()
    classes = []
    yield classes
    classes += [sniffer.communicate(timeout=60)[0].strip() for sniffer in sniffers]


def set_class(lab, node, value):
    lab.on(node, "tee", "/run/class.conf", input=f"traffic-class = {value}\n")
    lab.on(node, "labctl", "daemon", "stop")
    lab.on(node, "labctl", "daemon", "start", "--config", "/run/class.conf")
    wait_until_ready(lab)
    eventually(lambda: {status(lab, each)["traffic_class"] for each in lab.nodes}, {value})


def classes_of_a_job(lab, *variables):
    with classes_sent(lab) as classes:
        Job.all_reduce(lab, *variables).finish()
    return classes


@pytest.mark.lab(backend="kernel,verbs")
def test_one_nodes_setting_holds_for_both_backends_and_nccl_ib_tc_beats_it(lab):
    assert classes_of_a_job(lab) == ["0", "0"]
    set_class(lab, 0, 106)
    assert classes_of_a_job(lab) == ["106", "106"]
    for text, value in {"0x68": "104", "0": "0", "-1": "106", "": "106"}.items():
        assert classes_of_a_job(lab, f"NCCL_IB_TC={text}") == [value, value]


@pytest.mark.lab(topology="ring", nodes=4, backend="kernel,verbs,verbs,kernel")
@pytest.mark.long
def test_relays_use_the_clusters_class(lab):
    set_class(lab, 0, 106)
    with classes_sent(lab) as classes:
        for ends in ((0, 2), (1, 3)):
            assert_passed(run_job(lab, ends, "send-first"), "send-first: passed")
    assert classes == ["106"] * 4
