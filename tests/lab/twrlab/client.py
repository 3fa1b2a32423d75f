# SPDX-License-Identifier: MIT
"""The program behind `on`, `cable`, `nic` and `rate`: sends its words to the lab's broker."""

import os
import select
import signal
import socket
import sys

from . import frames

_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_GRACE_SECONDS = 5
_LOST = 255


def _read_input() -> bytes:
    try:
        return os.read(0, frames.CHUNK)
    except OSError:  # a terminal that belongs to the foreground
        return b""


def _write(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except BrokenPipeError:
            sys.exit(128 + signal.SIGPIPE)


def _catch_signals() -> int:
    """Returns a pipe that yields the number of each signal to pass on."""
    caught, wakeup = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    for number in _FORWARDED:
        # Leaving closes the socket, which kills a command that outlasts its grace.
        signal.signal(number, lambda *_: signal.alarm(signal.alarm(0) or _GRACE_SECONDS))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(128 + signal.SIGKILL))
    return caught


def _relay(link: socket.socket, signals: int) -> int:
    may_send = False  # the first TAKEN says that the command has started
    while True:
        ready = select.select([link.fileno(), signals, *([0] if may_send else [])], [], [])[0]
        if signals in ready:
            frames.send(link, 0, frames.SIGNAL, os.read(signals, 1))
        if link.fileno() in ready:
            _, kind, payload = frames.receive(link)
            if kind == frames.EXIT:
                return payload[0]
            if kind == frames.TAKEN:
                may_send = True
            else:
                _write(1 if kind == frames.STDOUT else 2, payload)
                frames.send(link, 0, frames.TAKEN)
        elif 0 in ready:
            frames.send(link, 0, frames.STDIN, _read_input())
            may_send = False


def main() -> int:
    # A closed standard stream must not be mistaken for one of the descriptors opened below.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    words = sys.argv[1:]
    signals = _catch_signals()
    try:
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(os.environ["LAB_SOCKET"])
            request = b"\0".join(map(os.fsencode, [os.getcwd(), *words]))
            frames.send(link, 0, frames.REQUEST, request)
            return _relay(link, signals)
    except (OSError, KeyError):
        _write(2, f"{words[0]}: the lab is not running\n".encode())
        return _LOST
