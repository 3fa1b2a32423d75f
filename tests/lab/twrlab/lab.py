# SPDX-License-Identifier: MIT
"""A running lab: boots the nodes, serves the script's commands, and checks the nodes at the end."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from . import broker, commands, initramfs, kernel_log
from .host import LAB, LabError
from .kit import Kit
from .machine import Machine
from .options import Options
from .qemu import Qemu
from .topology import SIDES, End, Topology

_BOOT_SECONDS = 300
_COMMAND_SECONDS = 180
_LAUNCHER = """#!/bin/sh
exec {python} -IS -c 'import sys; sys.path[0] = sys.argv.pop(1)
from twrlab.client import main; sys.exit(main())' {lab} {name} "$@"
"""

T = TypeVar("T")


class Lab:
    short_of_memory = False  # a test has made allocations fail

    _HOLDS_WIRES = False

    def __init__(self, options: Options, kit: Kit, folder: Path) -> None:
        self.options = options
        self.topology = Topology(options.topology, options.nodes)
        self.nodes = range(self.topology.nodes)
        self.share = folder / "share"
        self.env = {
            "PATH": f"{folder}/bin:{os.environ.get('PATH', os.defpath)}",
            "LAB_SHARE": str(self.share),
            "LAB_SOCKET": str(folder / "socket"),
            "LAB_NODES": str(len(self.nodes)),
            "TWINRAIL_MODULE": str(kit.twinrail_module),
        }
        self._kit = kit
        self._folder = folder
        self._machines: list[Machine] = []
        self._agents: list[broker.Agent] = []
        self._commands: list[subprocess.Popen[Any]] = []

    def start(
        self, node: int, *argv: object, user: bool = False, **popen: Any
    ) -> "subprocess.Popen[Any]":
        """Starts a command on a node. `popen` overrides the text pipes that it gets."""
        words = [self._folder / "bin/on", *(["--user"] if user else []), node, *argv]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        process = subprocess.Popen(
            [str(word) for word in words],
            env={**os.environ, **self.env},
            **{**streams, "stderr": subprocess.PIPE, "text": True, **popen},
        )
        self._commands.append(process)
        return process

    def end_commands(self) -> None:
        """Kills what `start` left running."""
        while self._commands:
            with contextlib.suppress(BrokenPipeError), self._commands.pop() as process:
                process.kill()

    def on(
        self,
        node: int,
        *argv: object,
        user: bool = False,
        check: bool = True,
        input: str = "",
        timeout: float = _COMMAND_SECONDS,
    ) -> "subprocess.CompletedProcess[str]":
        """Runs a command on a node. Raises if it runs late or, with `check`, if it fails."""
        what = f"`{shlex.join(map(str, argv))}` on node{node}"
        with self.start(node, *argv, user=user, stdin=subprocess.PIPE, errors="replace") as process:
            try:
                out, err = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                said = "".join(process.communicate())
                raise LabError(f"{what} did not end within {timeout} s\n{said}".rstrip()) from None
        if check and process.returncode:
            raise LabError(f"{what} exited with {process.returncode}\n{out}{err}".rstrip())
        return subprocess.CompletedProcess(list(map(str, argv)), process.returncode, out, err)

    def each(self, action: Callable[[int], T]) -> list[T]:
        """Calls `action` for every node at once."""
        pool = ThreadPoolExecutor(len(self.nodes))
        try:
            return list(pool.map(action, self.nodes))
        finally:
            pool.shutdown(wait=False)  # after a failure or an interrupt, the rest end with the lab

    def address(self, node: int, port: int, side: str) -> str:
        return self.topology.half(node, port, side).address

    def _qemu(self, node: int) -> Qemu:
        machine = self._machines[node]
        assert isinstance(machine, Qemu)
        return machine

    def _set_link(self, end: End, up: bool) -> None:
        for side in SIDES:
            self._qemu(end.node).set_link(self.topology.half(*end, side), up)

    def _unplug_empty_ports(self) -> None:
        # A QEMU that cannot start is reported later, with its log.
        with contextlib.suppress(LabError):
            for end in self.topology.empty:
                self._set_link(end, False)

    def cable(self, node: int, port: int, state: str) -> None:
        for end in self.topology.cable_ends(End(node, port)):
            self._set_link(end, {"up": True, "down": False}[state])

    def nic(self, node: int, action: str) -> None:
        self.on(node, "labctl", "nic", action)

    def rate(self, node: int, port: int, side: str, mbit: int) -> None:
        self.on(node, "labctl", "rate", self.topology.half(node, port, side).netdev, mbit)

    def reboot(self, node: int, how: str = "clean") -> None:
        raise LabError("only the nodes of a --system lab have a disk to boot from again")

    def _handle(self, client: socket.socket, cwd: str, request: list[str]) -> None:
        name, *words = request
        if complaint := commands.complaint(name, words, len(self.nodes)):
            broker.finish(client, 2, complaint)
        elif name == "on":
            user = words[0] == "--user"
            node, *argv = words[user:]
            self._agents[int(node)].serve(client, initramfs.USER_ID if user else 0, cwd, argv)
        else:
            try:
                getattr(self, name)(*(int(word) if word.isdigit() else word for word in words))
                broker.finish(client, 0)
            except LabError as error:
                broker.finish(client, 1, f"{name}: {error}")

    def _lay_out(self) -> None:
        self.share.mkdir()
        self.share.chmod(0o777)
        (self._folder / "bin").mkdir()
        for name in commands.USAGE:
            launcher = self._folder / "bin" / name
            python, lab = shlex.quote(sys.executable), shlex.quote(str(LAB))
            launcher.write_text(_LAUNCHER.format(python=python, lab=lab, name=name))
            launcher.chmod(0o755)

    def _wires(self, stack: contextlib.ExitStack) -> list[dict[int, list[int]]]:
        """For each node and port, its sockets. A segment's first port relays for the others."""
        wires: list[dict[int, list[int]]] = [{} for _ in self.nodes]
        for first, *others in self.topology.cabled:
            for other in others:
                for end, wire in zip((first, other), socket.socketpair(), strict=True):
                    stack.enter_context(wire)
                    wires[end.node].setdefault(end.port, []).append(wire.fileno())
        return wires

    def _initramfs(self, node: int) -> bytes:
        halves = self.topology.halves(node)
        return initramfs.for_node(self._kit, halves, self.share, self.options.rate)

    def _hardware(self, node: int, wires: Mapping[int, Sequence[int]]) -> list[str]:
        """What a node has beyond the usual, as words for QEMU."""
        return []

    def _machine(self, node: int, folder: Path, wires: Mapping[int, Sequence[int]]) -> Machine:
        halves, hardware = self.topology.halves(node), self._hardware(node, wires)
        return Qemu(self._kit, self.options, folder, self.share, halves, wires, hardware)

    def _power_on(self, node: int, wires: dict[int, list[int]]) -> Machine:
        folder = self._folder / f"node{node}"
        folder.mkdir()
        (folder / "initramfs").write_bytes(self._initramfs(node))
        machine = self._machine(node, folder, wires)
        self._machines.append(machine)
        self._agents.append(broker.Agent(folder.name, machine.agent, machine.window))
        if machine.ram:
            self.env[f"LAB_RAM_{node}"] = str(machine.ram)
        return machine

    def _logs(self, node: int) -> str:
        machine = self._machines[node]
        return machine.read_log("emulator.log") + machine.read_log("console")[-8000:]

    def boot(self, stack: contextlib.ExitStack) -> None:
        """Boots the nodes, which run until `stack` closes."""
        self._lay_out()
        stack.callback(broker.Broker(self._folder / "socket", self._handle).close)
        with contextlib.ExitStack() as sockets:
            for node, wires in enumerate(self._wires(stack if self._HOLDS_WIRES else sockets)):
                stack.callback(self._power_on(node, wires).stop)
        self._unplug_empty_ports()
        for node in self.nodes:
            self._wait_for_boot(node)

    def _wait_for_boot(self, node: int) -> None:
        agent = self._agents[node]
        if not (agent.settled.wait(_BOOT_SECONDS) and agent.alive):
            raise LabError(f"node{node} did not boot:\n{self._logs(node)}")

    def daemon_logs(self) -> str:
        logs = []
        for node in self.nodes:
            with contextlib.suppress(LabError):
                log = self.on(node, "busybox", "tail", "-n", 40, "/run/twinraild.log", timeout=20)
                logs.append(f"--- twinraild on node{node}\n{log.stdout}")
        return "".join(logs)

    def kernel_trouble(self, node: int) -> str | None:
        """The first warning on the node's console so far."""
        return kernel_log.trouble(self._machines[node].read_log("console"), self.short_of_memory)

    def _inspect(self, node: int) -> list[str]:
        problems, log = [], ""
        try:
            self.on(node, "labctl", "finish")
        except LabError as error:
            alive = self._agents[node].alive
            problems.append(str(error) if alive else f"node{node} stopped:\n{self._logs(node)}")
        with contextlib.suppress(LabError):
            log = self.on(node, "busybox", "dmesg", timeout=30).stdout
        # Either can miss a line: a script may have cleared the buffer or quietened the console.
        if found := kernel_log.trouble(log, self.short_of_memory) or self.kernel_trouble(node):
            problems.append(f"node{node} logged a kernel warning:\n{found}")
        return problems

    def finish(self) -> None:
        """Ends every process, unloads the module, and raises if a node warned or leaked."""
        if problems := [problem for found in self.each(self._inspect) for problem in found]:
            raise LabError("\n".join(problems))


@contextlib.contextmanager
def booted(options: Options, kit: Kit, kind: type[Lab] = Lab) -> Iterator[Lab]:
    """Boots bare nodes, and checks them when the block is left by anything but an interrupt."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="twinrail-lab-"))
        lab = kind(options, kit, Path(folder).resolve())
        lab.boot(stack)
        try:
            yield lab
        except Exception as error:
            try:
                lab.finish()
            except LabError as also:
                raise LabError(f"{error}\n{also}") from error
            raise
        lab.finish()
