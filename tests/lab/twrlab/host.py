# SPDX-License-Identifier: MIT
"""The machine that runs the lab: what it is, where things live, and how programs are run."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

LAB = Path(__file__).resolve().parent.parent
CHECKOUT = LAB.parent.parent
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}


class LabError(Exception):
    """The lab failed, and the message says why."""


class UnavailableError(LabError):
    """This machine cannot provide the lab that was asked for."""


@dataclass(frozen=True)
class Host:
    distribution: str
    codename: str
    arch: str


def native_arch() -> str:
    machine = platform.machine()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def this_host() -> Host:
    release = platform.freedesktop_os_release()
    return Host(release["ID"], release.get("VERSION_CODENAME", ""), native_arch())


def build_dir(arch: str) -> Path:
    return CHECKOUT / "build" if arch == native_arch() else CHECKOUT / "build" / arch


def compiler(arch: str) -> str:
    return "gcc" if arch == native_arch() else f"{TRIPLETS[arch]}-gcc"


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def search_path() -> str:
    """PATH with the sbin folders, which Debian leaves out for ordinary users."""
    return f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}"


def run(*argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Runs a program and returns all that it printed; a failure raises with that output."""
    words = [str(word) for word in argv]
    # A calling make's job server and variables must not reach the kernel's makefiles.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env={**inherited, "PATH": search_path(), "LC_ALL": "C.UTF-8", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise LabError(f"{words[0]} is not installed: run scripts/setup test") from None
    if done.returncode:
        raise LabError(f"`{shlex.join(words)}` failed:\n{done.stdout.rstrip()}")
    return done.stdout


def install_tools(arch: str) -> None:
    """Installs the lab's system packages if one of their programs is missing."""
    groups = {"lab": ["gcc", "make", "meson", "depmod", "rdma", "ib_write_bw", "xz", "zstd"]}
    groups["lab"] += ["flex", "bison", "bc"]
    if arch != native_arch():
        groups["cross"] = [compiler(arch)]
    for group, programs in groups.items():
        if not all(shutil.which(program, path=search_path()) for program in programs):
            say(f"installing what is missing (scripts/setup {group})")
            run(CHECKOUT / "scripts/setup", group)
