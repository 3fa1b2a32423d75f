# SPDX-License-Identifier: MIT
"""The command lines of tests/lab/run and its neighbours."""

import argparse
import dataclasses
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import catalog, checkpatch, kit, module, pack, speed
from .host import TRIPLETS, LabError, install_tools, native_arch, say, this_host
from .lab import Lab
from .options import Options
from .session import open_lab
from .topology import TOPOLOGIES, Topology

_KERNELS = f"6.1, 6.12 or 7, or from source {', '.join(catalog.FLAVOURS)}"


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _version(text: str) -> str:
    if not (text in catalog.FLAVOURS or re.fullmatch(r"6\.\d+|7(\.(x|\d+))?", text)):
        raise argparse.ArgumentTypeError(f"there is no kernel {text}: choose {_KERNELS}")
    return text


def _backends(text: str) -> str:
    if set(text.split(",")) - {"kernel", "verbs"}:
        raise argparse.ArgumentTypeError(f"{text!r} is not kernel, verbs, or a list of them")
    return text


def _add_backend(parser: argparse.ArgumentParser) -> None:
    text = "kernel (default), verbs, or one for each node, as in kernel,verbs"
    parser.add_argument("--backend", type=_backends, default="kernel", metavar="NAME", help=text)


def _parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument(
        "--kernel", type=_version, metavar="VERSION", help=f"{_KERNELS}; default: 6.12"
    )
    parser.add_argument("--arch", choices=list(TRIPLETS), default=native_arch())
    return parser


def _run_parser() -> argparse.ArgumentParser:
    parser = _parser(
        "Boots emulated nodes and runs SCRIPT with bash. See docs/internals/testing.md."
    )
    add = parser.add_argument
    add("--nodes", type=_positive, metavar="N", help="default: 2, or 3 in a ring or on a switch")
    add("--topology", choices=TOPOLOGIES, help="default: pair for 2 nodes, otherwise switch")
    _add_backend(parser)
    add("--rate", type=_positive, metavar="MBIT", help="shape each half to this speed")
    add("--bare", action="store_true", help="load and start nothing of Twinrail")
    add("--cpus", type=_positive, default=Options.cpus, metavar="N", help="for each node")
    add("--memory", type=_positive, default=Options.memory, metavar="MIB", help="for each node")
    add("--debug", action="store_true", help="poison and check kernel memory")
    add("--shared-ram", action="store_true", help="offer node N's memory as the file $LAB_RAM_N")
    add("--pack", type=Path, metavar="DIR", help="boot from what tests/lab/pack left in DIR")
    add("--system", action="store_true", help="boot an installed system, with systemd and udev")
    add("--suite", choices=["trixie"], help="with --system: Debian 13 in place of the host's")
    add("--layer", type=Path, metavar="TAR", help="with --system: unpack over each node's disk")
    add("script", type=Path, metavar="SCRIPT")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT", help="passed to SCRIPT")
    return parser


def _run_script(lab: Lab, script: Path, arguments: list[str]) -> int:
    argv = ["bash", "--", str(script), *arguments]
    with subprocess.Popen(argv, env={**os.environ, **lab.env}, close_fds=False) as process:
        try:
            status = process.wait()
        except BaseException:
            process.kill()
            raise
    if status:
        sys.stderr.write(lab.daemon_logs())
    return status if status >= 0 else 128 - status


def run() -> int:
    parser = _run_parser()
    args = parser.parse_args()
    if args.pack and args.kernel:
        parser.error("a pack holds one kernel: give --kernel to tests/lab/pack instead")
    if args.layer and not (args.system and args.layer.is_file()):
        parser.error("--layer takes a tar file, and goes with --system")
    if args.suite and not args.system:
        parser.error("--suite goes with --system")
    try:
        Topology(args.topology, args.nodes)
        text = args.script.read_bytes()
    except (LabError, OSError) as error:
        parser.error(str(error))
    options = Options(**{f.name: getattr(args, f.name) for f in dataclasses.fields(Options)})
    with tempfile.NamedTemporaryFile(prefix="twinrail-script-") as copy, open_lab(options) as lab:
        # A pipe has been read already, and /dev/stdin would be eaten by the first `on`.
        copy.write(text)
        copy.flush()
        in_place = args.script.is_file() and not args.script.is_relative_to("/dev")
        return _run_script(lab, args.script if in_place else Path(copy.name), args.arguments)


def build_module() -> int:
    parser = _parser("Builds twinrail.ko for a lab kernel, with W=1, and prints its path.")
    parser.add_argument("--sparse", action="store_true", help="also check it with sparse")
    parser.add_argument("--checkpatch", action="store_true", help="only check its style")
    parser.add_argument("--headers", action="store_true", help="only print the headers' folder")
    args = parser.parse_args()
    install_tools(args.arch)
    if args.checkpatch:
        checkpatch.check(this_host())
        return 0
    linux = kit.get_kernel(this_host(), args.kernel, args.arch)
    if args.sparse:
        module.check_with_sparse(linux)
    print(linux.headers if args.headers else module.build(linux))
    return 0


def make_pack() -> int:
    parser = _parser("Packs the lab into DIR, for `tests/lab/run --pack DIR` on another machine.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    args = parser.parse_args()
    if args.kernel in catalog.FLAVOURS:
        parser.error("a pack holds one of the distribution's kernels")
    if args.arch != native_arch():
        parser.error(f"a pack made here boots only {native_arch()} nodes")
    pack.create(kit.assemble(args.kernel, args.arch), args.folder)
    return 0


def bench() -> int:
    parser = _parser("Compares a channel with one rail and with ib_write_bw, on a shaped pair.")
    parser.add_argument("--rate", type=_positive, default=50, metavar="MBIT")
    parser.add_argument("--rounds", type=_positive, default=3, metavar="N")
    _add_backend(parser)
    args = parser.parse_args()
    options = Options(kernel=args.kernel, arch=args.arch, rate=args.rate, backend=args.backend)
    with open_lab(options) as lab:
        figures = speed.measure(lab, args.rounds)
    print(f"Emulated pair on soft-RoCE, each half shaped to {args.rate} Mbit/s: {args.backend}\n")
    print(speed.table(figures))
    return 0


def main(command: Callable[[], int]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        sys.exit(command())
    except LabError as error:
        say(str(error))
        sys.exit(1)
