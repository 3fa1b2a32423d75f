# SPDX-License-Identifier: MIT
"""The NCCL net plugin's file, driven by processes on the local backend."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
PLUGIN = BUILD / "lib/twinrail-net.so"
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")

needs_tracing = pytest.mark.skipif(
    YAMA.exists() and int(YAMA.read_text()) > (2 if os.geteuid() == 0 else 0),
    reason="kernel.yama.ptrace_scope keeps one process from writing another's buffers",
)


def drive(folder, *cases, sides=(0, 1), **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NCCL_", "TWINRAIL_"))}
    running = [
        subprocess.Popen(
            [BUILD / "tests/bin/twinrail-net-driver", PLUGIN, folder, str(side), *cases],
            env={**inherited, "TWINRAIL_BACKEND": "local", **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for side in sides
    ]
    ends = []
    for process in running:
        out, err = process.communicate()
        print(out, err)
        ends.append(subprocess.CompletedProcess(cases, process.returncode, out, err))
    return ends


@needs_tracing
@pytest.mark.parametrize("version", range(8, 13))
def test_each_version_carries_checked_data(tmp_path, version):
    for end in drive(tmp_path, str(version), f"{version}:quiet"):
        assert end.returncode == 0
        assert f"ok v{version} window" in end.stdout


@needs_tracing
@pytest.mark.slow
def test_the_plugin_is_no_faster_than_a_shaped_wire(tmp_path):
    ends = drive(tmp_path, "12:rate", TWINRAIL_LOCAL_WIRE="1000,20")
    assert [end.returncode for end in ends] == [0, 0]
    assert 0 < float(ends[0].stdout.partition(" Mbit/s")[0].split()[-1]) <= 1000


@needs_tracing
def test_limits_and_what_an_abort_leaves(tmp_path):
    ends = drive(tmp_path, "12:many", "12:slots", "11:abandoned", "12:abandoned")
    assert [end.returncode for end in ends] == [0, 0]


@needs_tracing
@pytest.mark.parametrize(("case", "ranks", "peers"), [("nccl", 2, 1), ("nccl_light", 8, 5)])
def test_ranks_of_one_machine_connect_in_nccls_order(tmp_path, case, ranks, peers):
    for end in drive(tmp_path, f"12:{case}", sides=[f"{rank}/{ranks}" for rank in range(ranks)]):
        assert end.returncode == 0
        assert end.stdout.count(f"\n{2 * 64 * peers} connections") == 2


@pytest.mark.long
@pytest.mark.parametrize("case", ["late", "late_second", "late_again"])
def test_a_late_receiver_is_waited_for(tmp_path, case):
    assert [end.returncode for end in drive(tmp_path, f"12:{case}")] == [0, 0]


@needs_tracing
@pytest.mark.parametrize(
    ("victim", "case"),
    [
        (0, "dead_sender"),
        (1, "dead_receiver"),
        (0, "dead_connecting_sender"),
        (1, "dead_connecting_receiver"),
    ],
)
def test_a_dead_peer_gives_one_line(tmp_path, victim, case):
    ends = drive(tmp_path, f"12:{case}")
    assert (ends[victim].returncode, ends[1 - victim].returncode) == (-signal.SIGKILL, 0)
    (line,) = ends[1 - victim].stderr.splitlines()
    assert line.startswith("twinrail-net: ") and "process ended" in line


def test_a_kernel_that_forbids_writing_is_named(tmp_path):
    assert [end.returncode for end in drive(tmp_path, "12:forbidden")] == [0, 0]


@needs_tracing
def test_the_summary_counts_messages_and_both_rails(tmp_path):
    sender, receiver = drive(tmp_path, "8:sizes", TWINRAIL_LOG="1")
    assert (sender.returncode, receiver.returncode) == (0, 0)
    assert sender.stderr.startswith("twinrail-net: 1 connections, 11 sends, 0 receives; ")
    assert receiver.stderr.startswith("twinrail-net: 1 connections, 0 sends, 11 receives; ")
    rails = [int(part.split()[0]) for part in sender.stderr.split(", sent ")[1:]]
    assert sum(rails) == 1 + 7 + 128 + 8191 + 8192 + 8193 + 61440 + 524289 + 1300000
    assert len(rails) == 2 and min(rails) > 0.49 * sum(rails)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("TWINRAIL_BACKEND", "", "TWINRAIL_BACKEND is empty"),
        ("TWINRAIL_BACKEND", "tcp", "TWINRAIL_BACKEND must be"),
        ("TWINRAIL_LOCAL_WIRE", "fast", "TWINRAIL_LOCAL_WIRE: 'fast' is not MBIT"),
        ("TWINRAIL_LOG", "", "TWINRAIL_LOG is empty"),
        ("TWINRAIL_LOG", "yes", "TWINRAIL_LOG is not understood"),
    ],
)
def test_a_bad_setting_fails_init_with_one_line(tmp_path, name, value, words):
    (end,) = drive(tmp_path, "12", sides=[0], **{name: value})
    (line,) = end.stderr.splitlines()
    assert "plugin_init()" in end.stdout
    assert words in line


def test_it_shows_only_its_tables_and_needs_only_glibc():
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", PLUGIN], text=True)
    tables = {f"ncclNetPlugin_v{version}" for version in range(8, 13)}
    if PLUGIN.with_name("twinrail-nccl.so").exists():
        tables |= {"twinrail_front_1", "twinrail_front_captured_1"}
    assert set(symbols.split()) == tables
    header = subprocess.check_output(["objdump", "-p", PLUGIN], text=True)
    needed = [line.split()[1] for line in header.splitlines() if "NEEDED" in line]
    assert "libc.so.6" in needed
    assert all(name.startswith(("libc.so", "ld-linux")) for name in needed)
