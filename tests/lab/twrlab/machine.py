# SPDX-License-Identifier: MIT
"""The host process that is one node, whichever way it is emulated."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .options import Options

_PR_SET_PDEATHSIG = 1
# Warnings reach the console, and an oops ends the machine rather than hanging its callers.
_KERNEL_FLAGS = "loglevel=5 oops=panic panic=-1 mitigations=off cryptomgr.notests printk.devkmsg=on"
_DEBUG_FLAGS = "slub_debug=FZPU page_poison=1 kfence.sample_interval=100"


def kernel_flags(options: Options) -> str:
    # KASAN does more, and under User-Mode Linux takes the poisoning of a slab for a fault.
    debug = options.debug and options.kernel != "kasan"
    return f"{_KERNEL_FLAGS} {_DEBUG_FLAGS if debug else ''}"


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Machine:
    """`folder` holds its initramfs, and receives its console and the emulator's own log."""

    window = sys.maxsize  # how much input its agent may have unread
    _process: "subprocess.Popen[bytes]"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.agent, self._far_agent = socket.socketpair()

    def _launch(self, argv: Sequence[str], fds: Sequence[int], env: Mapping[str, str]) -> None:
        with self._far_agent, (self._folder / "emulator.log").open("wb") as log:
            self._process = subprocess.Popen(
                argv,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self._far_agent.fileno(), *fds],
                start_new_session=True,
                preexec_fn=_die_with_parent,  # noqa: PLW1509 (it takes no lock)
            )

    @property
    def ram(self) -> Path | None:
        """A file whose bytes are the node's physical memory."""
        return None

    def read_log(self, name: str) -> str:
        file = self._folder / name
        return file.read_text(errors="replace") if file.exists() else ""

    def stop(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with contextlib.suppress(OSError):
            self.agent.shutdown(socket.SHUT_RDWR)
