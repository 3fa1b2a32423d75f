# SPDX-License-Identifier: MIT
"""One emulated machine: its command line, its process and its monitor."""

import json
import os
import socket
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import bundle
from .host import LabError
from .kit import Kit
from .machine import Machine, kernel_flags
from .options import Options
from .topology import PORTS, Half

_MACHINES = {
    "amd64": ("q35,sata=off,smbus=off", "Nehalem", "console=ttyS0 tsc=reliable no_timer_check"),
    "arm64": ("virt", "cortex-a72", "console=ttyAMA0"),
}


def escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def _machine(kit: Kit, options: Options, folder: Path) -> list[str]:
    machine, cpu, flags = _MACHINES[kit.arch]
    return [
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        *("-L", f"{kit.emulator}/usr/share/qemu", "-L", f"{kit.emulator}/usr/share/seabios"),
        *("-accel", "tcg", "-M", machine, "-cpu", cpu),
        *("-smp", str(options.cpus), "-m", f"{options.memory}M"),
        *("-kernel", str(kit.image), "-initrd", str(folder / "initramfs")),
        *("-append", f"{flags} {kernel_flags(options)}"),
        *("-chardev", f"file,id=console,path={escape(folder / 'console')}"),
        *("-serial", "chardev:console"),
    ]


def _folders(share: Path) -> list[str]:
    words = []
    for tag, where in (("host", "/,readonly=on"), ("share", escape(share))):
        words += ["-fsdev", f"local,id={tag},security_model=none,multidevs=remap,path={where}"]
        words += ["-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]
    return words


def _network(halves: Sequence[Half], wires: Mapping[int, Sequence[int]]) -> list[str]:
    """Puts each port's halves and wires on one hub, since all halves on a cable hear each other."""
    words = []
    for half in halves:
        nic = f"id={half.netdev},netdev=to-{half.netdev},mac={half.mac}"
        words += ["-netdev", f"hubport,id=to-{half.netdev},hubid={half.port}"]
        words += ["-device", f"virtio-net-pci,{nic},rx_queue_size=1024,romfile="]
    for port in PORTS:
        for fd in wires.get(port, ()):
            words += ["-netdev", f"socket,id=wire{fd},fd={fd}"]
            words += ["-netdev", f"hubport,id=to-wire{fd},hubid={port},netdev=wire{fd}"]
    return words


def _control(agent: int, monitor: int) -> list[str]:
    return [
        *("-chardev", f"socket,id=agent,fd={agent}", "-device", "virtio-serial-pci,max_ports=2"),
        *("-device", "virtserialport,chardev=agent,nr=1"),
        *("-chardev", f"socket,id=monitor,fd={monitor}", "-mon", "monitor,mode=control"),
    ]


def _shared_ram(fd: int, options: Options) -> list[str]:
    backend = f"memory-backend-file,id=ram,size={options.memory}M,mem-path=/proc/self/fd/{fd}"
    return ["-object", f"{backend},share=on", "-machine", "memory-backend=ram"]


class Qemu(Machine):
    def __init__(
        self,
        kit: Kit,
        options: Options,
        folder: Path,
        share: Path,
        halves: Sequence[Half],
        wires: Mapping[int, Sequence[int]],
        hardware: Sequence[str] = (),
    ) -> None:
        super().__init__(folder)
        self._monitor, far_monitor = socket.socketpair()
        self._monitor.settimeout(60)
        self._replies = self._monitor.makefile("rb")
        self._monitor_lock = threading.Lock()
        self._negotiated = False
        self._ram = os.memfd_create(folder.name) if options.shared_ram else None
        fds = [far_monitor.fileno()]
        argv = [str(kit.qemu), *_machine(kit, options, folder)]
        argv += _control(self._far_agent.fileno(), far_monitor.fileno())
        argv += _folders(share) + _network(halves, wires) + list(hardware)
        if self._ram is not None:
            os.ftruncate(self._ram, options.memory << 20)
            argv += _shared_ram(self._ram, options)
            fds.append(self._ram)
        fds += [fd for port in wires.values() for fd in port]
        modules = f"{bundle.library_dir(kit.emulator)}/qemu"
        with far_monitor:
            self._launch(argv, fds, {"QEMU_MODULE_DIR": modules})

    @property
    def ram(self) -> Path | None:
        return None if self._ram is None else Path(f"/proc/{os.getpid()}/fd/{self._ram}")

    def _execute(self, command: str, **arguments: object) -> Any:
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for line in self._replies:
            reply = json.loads(line)
            if "error" in reply:
                raise LabError(f"QEMU refused {command}: {reply['error']['desc']}")
            if "return" in reply:
                return reply["return"]
        raise ConnectionResetError

    def execute(self, command: str, **arguments: object) -> Any:
        """Gives the monitor a command, and returns its answer."""
        with self._monitor_lock:
            try:
                if not self._negotiated:
                    self._execute("qmp_capabilities")
                    self._negotiated = True
                return self._execute(command, **arguments)
            except OSError:
                raise LabError(f"{self._folder.name} is not running") from None

    def set_link(self, half: Half, up: bool) -> None:
        self.execute("set_link", name=half.netdev, up=up)

    def stop(self) -> None:
        super().stop()
        for handle in (self._replies, self._monitor):
            handle.close()
        if self._ram is not None:
            os.close(self._ram)
