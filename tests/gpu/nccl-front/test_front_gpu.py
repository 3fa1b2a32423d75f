#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: test_front_gpu.py cases|memory|model, or bench [RANKS [BYTES]]

The NCCL front before the real NCCL, which is $TWINRAIL_NCCL or else PyTorch's.
Exits with 77 if a part lacks what it needs.
"""

import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[2] / "build"
sys.path += str(HERE.parent), str(HERE.parents[1] / "front")

from front_cases import CASES, Case, both, check, counts_in, run_ranks  # noqa: E402
from mps import MPS, private_mps  # noqa: E402

FRONT = BUILD / "lib/twinrail-nccl.so"
UNDER_TWINRAIL = [str(BUILD / "bin/twinrail"), "run", "--"]
COMMON = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_DEBUG": "WARN",
    "TWINRAIL_BACKEND": "local",
    "TWINRAIL_LOG": "1",
}
TIMEOUT = 60


def skip(why):
    print(f"skipped: {why}")
    sys.exit(77)


def need(module):
    try:
        found = importlib.util.find_spec(module)
    except ModuleNotFoundError:
        found = None
    return found or skip(f"Python has no {module}")


def real_nccl():
    if "TWINRAIL_NCCL" in os.environ:
        return os.environ["TWINRAIL_NCCL"]
    return str(Path(need("nvidia.nccl").submodule_search_locations[0]) / "lib/libnccl.so.2")


def folder_in(top):
    return Path(tempfile.mkdtemp(dir=top))


def cases(top):
    variables = COMMON | {"LD_PRELOAD": str(FRONT), "TEST_NCCL": real_nccl(), "NCCL_DEBUG": "INFO"}

    def passes(name, case):
        try:
            check(case, folder_in(top), variables, TIMEOUT)
        except AssertionError as error:
            print(f"{name}: FAILED{error}", flush=True)
            return False
        print(f"{name}: ok", flush=True)
        return True

    # Under another name, with its own variables, ours is as good as another maker's plugin.
    ours = (BUILD / "lib/twinrail-net.so").read_bytes()
    other = top / "libnccl-net-stranger.so"
    other.write_bytes(ours.replace(b"twinrail", b"stranger").replace(b"TWINRAIL", b"STRANGER"))
    recipe = {"NCCL_NET": "stranger", "NCCL_NET_PLUGIN": str(other), "STRANGER_BACKEND": "local"}
    every = CASES | {
        "other-plugin": replace(CASES["one-rank-cannot"], networks="stranger", all_have=recipe),
        "other-plugin-and-all-can": Case("one_sum", both((1, 0)), all_have=recipe),
        "graphs": Case("graphs", both((7, 4))),
        "relays-in-graphs": Case("relays_in_graphs", both((8, 0))),
        "followed-early": Case("is_followed_early", both((12, 0))),
    }
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 3)) as pool:
        assert all(list(pool.map(passes, every, every.values())))


def memory(top):
    """With 64 channels, as on a Spark. SGLang has NCCL allocate them all at once."""
    recipe = {"TEST_NCCL": real_nccl(), "NCCL_MIN_NCHANNELS": "64", "NCCL_DEBUG": "INFO"}

    def added(scenario, network, **variables):
        case = Case(scenario, networks=network)
        output = check(case, folder_in(top), COMMON | recipe | variables, TIMEOUT)[0]
        return int(re.search(r"^MiB: (-?\d+)", output, re.M)[1])

    for scenario, lazy in ("leaves_unused", "1"), ("leaves_unused", "0"), ("sums_much", "1"):
        plain = added(scenario, "Socket", NCCL_CUMEM_ENABLE=lazy)
        ours = added(scenario, "twinrail", NCCL_CUMEM_ENABLE=lazy, LD_PRELOAD=str(FRONT))
        print(f"{scenario}, NCCL_CUMEM_ENABLE={lazy}: {plain} MiB on NCCL, {ours} MiB on Twinrail")
        assert ours <= plain + 64 if scenario == "leaves_unused" else ours < plain / 4


def run_script(top, name, launcher, **variables):
    commands = [
        (
            [*launcher, sys.executable, str(HERE / name)],
            COMMON | variables | {"RANK": rank, "WORLD_SIZE": "2", "NCCL_HOSTID": f"host{rank}"},
        )
        for rank in "01"
    ]
    ends = run_ranks(commands, folder_in(top), TIMEOUT)
    print(*(f"{name} {launcher[1:2]} {variables}, status {s}:\n{out}" for s, out in ends), sep="")
    assert [status for status, _ in ends] == [0, 0]
    return [output for _, output in ends]


def model(top):
    need("torch")
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(run_script, top, "test_qwen3.py", launcher, **variables)
            for launcher, variables in (
                ([], {}),
                (UNDER_TWINRAIL, {}),
                (UNDER_TWINRAIL, {"TORCH_NCCL_USE_COMM_NONBLOCKING": "1"}),
            )
        ]
    plain, *ours = (run.result() for run in runs)
    tokens = re.findall("^tokens: (.*)", plain[0], re.M)
    assert len(tokens) == 2 and tokens[0] == tokens[1] and len(set(tokens[0].split())) > 8
    assert counts_in(plain[0]) is None
    for output in (output for outputs in ours for output in outputs):
        assert re.findall("^tokens: (.*)", output, re.M) == tokens
        # Five sums and a gather, in twelve eager steps and one that is captured.
        assert counts_in(output) == (6 * 13, 0)


def misses(p50, ranks):
    """The targets that the medians miss."""
    for (collective, size, mode, way), ours in p50.items():
        if way != "front":
            continue
        decode = ranks == "2" and collective == "all-reduce" and size in (10 << 10, 60 << 10)
        for other, least in (
            {"plugin": 2, "sockets": 5}.items() if decode else [("plugin", 1 / 1.03)]
        ):
            if (ratio := p50[collective, size, mode, other] / ours) < least:
                yield f"{collective} of {size} bytes, {mode}: {ratio:.2f} times as fast as {other}"


def bench(top, ranks="2", most_bytes=str(256 << 20)):
    variables = COMMON | {"LD_PRELOAD": str(FRONT), "TWINRAIL_STRICT": "1"}
    # Or the first launch of one of NCCL's kernels may wait for a peer's, which waits for it.
    variables |= {"CUDA_MODULE_LOADING": "EAGER", "NCCL_SET_STACK_SIZE": "1"}
    if ranks == "2":
        copies = [shutil.copy(real_nccl(), top / f"real{rank}.so") for rank in range(2)]
        variables |= {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}
        os.environ.pop("TWINRAIL_NCCL", None)  # or the front would load a third copy
    elif shutil.which(MPS):
        copies = [real_nccl()]
    else:
        skip(f"{MPS} is not installed")
    argv = [BUILD / "tests/bin/twr-bench-front", ranks, most_bytes, *copies]
    p50 = {}
    print("collective bytes mode way samples p50_us p99_us")
    with (
        private_mps(top) if len(copies) == 1 else contextlib.nullcontext(),
        subprocess.Popen(
            argv, env=os.environ | variables, stdout=subprocess.PIPE, text=True
        ) as process,
    ):
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith(("all-", "reduce", "broadcast")):
                collective, size, mode, way, _, median, _ = line.split()
                p50[collective, int(size), mode, way] = float(median)
    assert process.returncode == 0 and p50
    print(
        *[f"target missed: {miss}" for miss in misses(p50, ranks)] or ["all targets met"], sep="\n"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cases, memory, model, bench)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1]](Path(scratch), *sys.argv[2:])
