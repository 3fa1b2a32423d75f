# SPDX-License-Identifier: MIT
"""Carries the frames of many clients over each node's one serial port."""

import contextlib
import itertools
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from . import frames

_LOST = 255


def finish(client: socket.socket, status: int, message: str = "") -> None:
    """Ends a client's request from the host's side."""
    with contextlib.suppress(OSError):
        if message:
            frames.send(client, 0, frames.STDERR, os.fsencode(f"{message}\n"))
        frames.send(client, 0, frames.EXIT, bytes([status]))


def drain(client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            frames.receive(client)


class Agent:
    """The host's end of one node's agent. At most `window` bytes are sent that it has not read."""

    def __init__(self, name: str, port: socket.socket, window: int = sys.maxsize) -> None:
        self._room = window
        self._roomy = threading.Condition()
        self.name = name
        self.alive = True
        self.settled = threading.Event()  # it has booted, or died
        self._port = port
        self._port_lock = threading.Lock()
        self._clients: dict[int, socket.socket] = {}
        self._clients_lock = threading.Lock()
        self._jobs = itertools.count(1)
        threading.Thread(target=self._deliver, daemon=True).start()

    def _deliver(self) -> None:
        """Never waits on a slow client: each has at most one chunk unanswered, which fits."""
        with contextlib.suppress(OSError), self._port:
            while True:
                job, kind, payload = frames.receive(self._port)
                if kind == frames.READY:
                    self.settled.set()
                if kind == frames.ROOM:
                    self._make_room(frames.PIECE)
                with self._clients_lock, contextlib.suppress(OSError):
                    if client := self._clients.get(job):
                        frames.send(client, job, kind, payload)
        with self._clients_lock:
            self.alive = False
            for client in self._clients.values():
                finish(client, _LOST, f"on: {self.name} has stopped")
        self._make_room(sys.maxsize)
        self.settled.set()

    def _make_room(self, size: int) -> None:
        with self._roomy:
            self._room += size
            self._roomy.notify()

    def _send(self, job: int, kind: int, payload: bytes) -> None:
        frame = frames.pack(job, kind, payload)
        with self._port_lock, contextlib.suppress(OSError):
            while frame:
                with self._roomy:
                    size = min(self._roomy.wait_for(lambda: self._room), len(frame))
                    self._room -= size
                self._port.sendall(frame[:size])
                frame = frame[size:]

    def serve(self, client: socket.socket, user: int, cwd: str, argv: Sequence[str]) -> None:
        """Runs `argv` for `client`, and returns once the client has gone."""
        with self._clients_lock:
            if not self.alive:
                finish(client, _LOST, f"on: {self.name} has stopped")
                return
            job = next(self._jobs)
            self._clients[job] = client
        words = [str(user), cwd, *argv]
        self._send(job, frames.START, b"".join(os.fsencode(word) + b"\0" for word in words))
        with contextlib.suppress(OSError):
            while True:
                self._send(job, *frames.receive(client)[1:])
        with self._clients_lock:
            del self._clients[job]
        self._send(job, frames.SIGNAL, bytes([signal.SIGKILL]))


class Broker:
    """Listens on `path`, and calls `handle` with each client, its folder and its words."""

    def __init__(self, path: Path, handle: Callable[[socket.socket, str, list[str]], None]) -> None:
        self._handle = handle
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen(socket.SOMAXCONN)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._listener:
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client:
            cwd, *words = map(os.fsdecode, frames.receive(client)[2].split(b"\0"))
            self._handle(client, cwd, words)
            drain(client)

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
