#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: test_engines.py ENGINE LAYOUT eager|graphs|speed

Serves one model in two ways, over two nodes on this GPU: on plain NCCL's sockets, and with the
preload and nothing else changed. Both must give the same tokens and log-probabilities. With `speed`
the model is deep, NCCL on the net plugin and a shaped wire give three more ways, and each is timed
in turn. Exits with 77 if the engine is not installed.
"""

import contextlib
import fcntl
import json
import os
import random
import re
import shutil
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from engines import ENGINES, fetch
from mps import MPS, private_mps

FRONT = Path(__file__).resolve().parents[3] / "build/lib/twinrail-nccl.so"
RECIPE = {
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
PLUGIN = {
    "NCCL_NET": "twinrail",
    "NCCL_NET_PLUGIN": str(FRONT.with_name("twinrail-net.so")),
    "NCCL_NET_PLUGIN_REF_COUNT": "1",
    "NCCL_MAX_NCHANNELS": "8",
    "TWINRAIL_BACKEND": "local",
}
PRELOAD = {"LD_PRELOAD": str(FRONT), "TWINRAIL_BACKEND": "local", "TWINRAIL_LOG": "1"}
SHAPED = {"TWINRAIL_LOCAL_WIRE": "40000"}
WAYS = {"sockets": {}, "twinrail": PRELOAD}
TIMED_WAYS = WAYS | {
    "plugin": PLUGIN,
    "shaped-plugin": PLUGIN | SHAPED,
    "shaped-twinrail": PRELOAD | SHAPED,
}
# Each way has its own network and processes, which all end with it.
APART = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
START_S, PROMPTS = 300, (5, 30, 600, 1500)  # from 600 tokens on, a sum is packed


def prompt_of(length):
    return random.Random(length).choices(range(3, 1000), k=length)


def await_start(nodes):
    begun = time.monotonic()
    while time.monotonic() - begun < START_S and all(node.poll() is None for node in nodes):
        with contextlib.suppress(OSError):
            fetch("/health")
            return time.monotonic() - begun
        time.sleep(0.1)
    sys.exit("the engine did not start")


def time_tokens(engine):
    def seconds(length, count):
        begun = time.monotonic()
        engine.complete(prompt_of(length), count)
        return time.monotonic() - begun

    steps = [(seconds(5, 110) - seconds(5, 10)) / 100 for _ in range(7)]
    firsts = [seconds(1000, 1) for _ in range(5)]
    return {
        "a token, ms": 1e3 * statistics.median(steps),
        "the first of 1,000, ms": 1e3 * statistics.median(firsts),
    }


def pinned_mib():
    """The host memory that CUDA, NCCL and Twinrail map for the GPU, in the largest process."""
    pinned = r" /(?:dev/zero|dev/nvidia|dev/shm/nccl|memfd:twinrail).*\n(?:.*\n)+?Rss: +(\d+)"
    maps = [smaps.read_text() for smaps in Path("/proc").glob("[0-9]*/smaps")]
    return max(sum(map(int, re.findall(pinned, text))) for text in maps) / 1024


def end():
    """Every orphan of the namespace is our child, so this also waits for the last lines."""
    assert os.getpid() == 1
    for sent, seconds in (signal.SIGTERM, 5), (signal.SIGKILL, 15):
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (
                    process.name != "1"
                    and b"twinrail-log" not in (process / "cmdline").read_bytes()
                ):
                    os.kill(int(process.name), sent)
        deadline = time.monotonic() + seconds
        with contextlib.suppress(ChildProcessError):
            while time.monotonic() < deadline:
                os.waitpid(-1, os.WNOHANG)
                time.sleep(0.02)


def deploy(engine, folder, timed):
    """One way's process. It says when it is ready, works when it is told to, and prints JSON."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    nodes = []
    for node in range(2):
        variables = engine.variables(node, folder / f"cache{node}") | {"NCCL_HOSTID": f"n{node}"}
        with (folder / f"{node}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command, environment = engine.command(node), os.environ | variables
            nodes.append(subprocess.Popen(command, env=environment, process_group=0, **streams))
    figures = {"the start, s": await_start(nodes)}
    print("ready", flush=True)
    input()
    replies = [engine.complete(prompt_of(length), 24) for length in PROMPTS]
    if timed:
        figures |= time_tokens(engine) | {"pinned, MiB": pinned_mib()}
    print(json.dumps([replies, figures]), flush=True)
    end()


def run_ways(top, ways):
    with contextlib.ExitStack() as stack:
        servers = {}
        for way, variables in ways.items():
            (top / way).mkdir()
            argv = [*APART, sys.executable, __file__, *sys.argv[1:], top / way]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            environment = os.environ | RECIPE | variables
            servers[way] = stack.enter_context(subprocess.Popen(argv, env=environment, **pipes))
            stack.callback(servers[way].kill)
        for way, process in servers.items():
            assert process.stdout.readline() == "ready\n", f"it did not start on {way}"
        return {way: json.loads(server.communicate("\n")[0]) for way, server in servers.items()}


def check_served(folder, layout):
    logs = [*folder.glob("ray/session_2*/logs/worker*.err")] or folder.glob("*.log")
    said = "".join(log.read_text() for log in logs)
    print(*re.findall(r"twinrail.*?: .*", said), sep="\n")
    assert "all calls go to NCCL" not in said
    counts = re.findall(r"twinrail: front: served (\d+), forwarded (\d+).* (\d+) sends", said)
    assert len(counts) == 2, "each worker gives one line"
    for served, forwarded, sends in counts:
        assert int(served) and (layout == "pipeline" or int(forwarded) == int(sends) == 0)


def compare(top, layout, timed):
    ways = TIMED_WAYS if timed else WAYS
    results = run_ways(top, ways)
    for way, (_, figures) in results.items():
        print(way, *(f"{name}: {figure:.2f}" for name, figure in figures.items()), sep="; ")
    expected, _ = results["sockets"]
    assert timed or len({token for tokens, _ in expected for token in tokens}) > 16
    for way, (replies, _) in results.items():
        assert replies == expected, f"the replies differ on {way}:\n{replies}\n{expected}"
        if "LD_PRELOAD" in ways[way]:
            check_served(top / way, layout)


def main(name, layout, mode, own_folder=None):
    timed = mode == "speed"
    if own_folder:
        folder = Path(own_folder)
        return deploy(ENGINES[name](folder.parent, layout, mode != "eager"), folder, timed)
    for program in (*ENGINES[name].programs, *[MPS] * timed):
        if not shutil.which(program):
            print(f"skipped: {program} is not installed")
            return 77
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        ENGINES[name].write_model(
            "deep" if timed else "experts" if layout in ("expert", "data") else "dense", top
        )
        try:
            with private_mps(top) if timed else contextlib.nullcontext():
                return compare(top, layout, timed)
        except Exception:
            for log in sorted(top.glob("*/*.log")):
                print(f"{log}:", *log.read_text().splitlines()[-60:], sep="\n")
            raise


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else __doc__)
