# SPDX-License-Identifier: MIT
"""The frames between `on`, the broker and a node's agent. guest/agent.c states their meaning.

`on` imports this for every command, so it imports next to nothing.
"""

import socket
import struct

START, STDIN, STDOUT, STDERR, TAKEN, SIGNAL, EXIT, READY, ROOM, REQUEST = range(10)
CHUNK = 32768
PIECE = 1024
_HEADER = struct.Struct("<III")


def pack(job: int, kind: int, payload: bytes) -> bytes:
    return _HEADER.pack(job, kind, len(payload)) + payload


def send(link: socket.socket, job: int, kind: int, payload: bytes = b"") -> None:
    link.sendall(pack(job, kind, payload))


def _exactly(link: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := link.recv(size - len(data))):
            raise ConnectionResetError
        data += more
    return data


def receive(link: socket.socket) -> tuple[int, int, bytes]:
    """Returns the next job, kind and payload. Raises OSError once the far end has gone."""
    job, kind, size = _HEADER.unpack(_exactly(link, _HEADER.size))
    return job, kind, _exactly(link, size)
