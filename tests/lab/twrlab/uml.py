# SPDX-License-Identifier: MIT
"""A lab of User-Mode Linux nodes, whose programs run at the host's own speed.

Such a node's only network devices are sockets, one to each other port on its cable or switch.
guest/uml-labctl.sh makes the halves.
"""

import contextlib
import itertools
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import initramfs
from .host import LAB, LabError
from .kit import Kit, compiled
from .lab import Lab
from .machine import Machine, kernel_flags
from .options import Options
from .topology import End

_SO_SNDBUFFORCE = 32
_WIRE_BYTES = 16 << 20


def _wire() -> tuple[socket.socket, socket.socket]:
    """The driver spins while its socket is full, so each holds as much as the host allows."""
    pair = socket.socketpair(type=socket.SOCK_DGRAM)
    for end, option in itertools.product(pair, (socket.SO_SNDBUF, _SO_SNDBUFFORCE)):
        with contextlib.suppress(PermissionError):
            end.setsockopt(socket.SOL_SOCKET, option, _WIRE_BYTES)
    return pair


class _Node(Machine):
    # Its serial line takes no more interrupts once the terminal's 4 KiB have been full.
    window = 3072

    def __init__(
        self, kit: Kit, options: Options, folder: Path, wires: Mapping[int, Sequence[int]]
    ) -> None:
        super().__init__(folder)
        argv = [str(kit.image), f"mem={options.memory}M", f"uml_dir={folder}"]
        argv += [f"initrd={folder}/initramfs", *kernel_flags(options).split()]
        argv += ["lockdep.prove_locking=0"]
        argv += ["bonding.max_bonds=0", "dummy.numdummies=0"]
        # The guest reads a device's port from its number: vec20 is the first on port 1.
        for port, fds in wires.items():
            for index, fd in enumerate(fds):
                argv.append(f"vec{port + 1}{index}:transport=fd,fd={fd},mtu=9216,depth=32")
        shim = compiled("twrlab/uml_ptrace.c", kit.arch, "-shared", "-fPIC")
        # A checkout's path may hold a space, at which the loader would split it.
        (folder / "ptrace.so").symlink_to(shim)
        env = {"LD_PRELOAD": str(folder / "ptrace.so")}
        with (folder / "console").open("wb") as console:
            argv += ["con=null", f"con0=null,fd:{console.fileno()}"]
            argv += ["ssl=null", f"ssl0=fd:{self._far_agent.fileno()}"]
            self._launch(argv, [console.fileno(), *itertools.chain(*wires.values())], env)


class UmlLab(Lab):
    def __init__(self, options: Options, kit: Kit, folder: Path) -> None:
        if options.cpus > 1 or options.shared_ram or options.system:
            raise LabError(
                f"--kernel {options.kernel} has one CPU, and no --shared-ram or --system"
            )
        super().__init__(options, kit, folder)

    _HOLDS_WIRES = True  # a node would spin for good on the wire of a neighbour that had stopped

    def _wires(self, stack: contextlib.ExitStack) -> list[dict[int, list[int]]]:
        wires: list[dict[int, list[int]]] = [{} for _ in self.nodes]
        for segment in self.topology.cabled:
            for ends in itertools.combinations(segment, 2):
                for end, wire in zip(ends, _wire(), strict=True):
                    stack.enter_context(wire)
                    wires[end.node].setdefault(end.port, []).append(wire.fileno())
        return wires

    def _initramfs(self, node: int) -> bytes:
        files = {"lab/system": (LAB / "guest/uml-labctl.sh").read_bytes()}
        files |= {
            f"lab/unplugged-{end.port}": b"" for end in self.topology.empty if end.node == node
        }
        return super()._initramfs(node) + initramfs.cpio(files)

    def _machine(self, node: int, folder: Path, wires: Mapping[int, Sequence[int]]) -> Machine:
        return _Node(self._kit, self.options, folder, wires)

    def _unplug_empty_ports(self) -> None:
        """The initramfs has said which they are."""

    def _set_link(self, end: End, up: bool) -> None:
        self.on(end.node, "labctl", "plug", end.port, "up" if up else "down")
