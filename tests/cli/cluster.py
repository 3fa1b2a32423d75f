# SPDX-License-Identifier: MIT
"""A cluster on this machine: stand-ins for ssh, and for daemons that know only their map."""

import contextlib
import os
import socket
import struct
import threading
from pathlib import Path

TWINRAIL = Path(__file__).resolve().parents[2] / "build/bin/twinrail"
ASK_MAP = 8

# Like sshd it gives the command to a shell, in the user's home, with a session of its own.
_SSH = """#!/bin/sh
echo "$*" >>"$CLUSTER/ssh.log"
while [ "$1" != -- ]; do shift; done
[ -d "$CLUSTER/$2" ] || { echo "ssh: Could not resolve hostname $2" >&2; exit 255; }
cd -P "$CLUSTER/$2"
echo $$ >ssh.pid
echo Welcome
export HOME="$PWD" TWINRAIL_SOCKET="$PWD/s" NODE="${PWD##*/}"
[ ! -e way ] || exec sh ./way "$3"
exec setsid sh -c "$3"
"""


def _record(data):
    return struct.pack("<H", len(data)) + data


class Cluster:
    """Each of `cables` is two names. Every node has a folder, which is its home."""

    def __init__(self, folder, names, cables):
        self.folder, self.names, self.listeners = folder, sorted(names), []
        self.cables = [set(cable) for cable in cables]
        self.script("ssh", _SSH)
        for name in self.names:
            (folder / name).mkdir()
            listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            listener.bind(str(folder / name / "s"))
            listener.listen()
            self.listeners.append(listener)
            threading.Thread(target=self._serve, args=(listener, name), daemon=True).start()

    def script(self, name, text):
        path = self.folder / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def env(self, name):
        return {
            "PATH": f"{self.folder}/bin:{os.environ['PATH']}",
            "CLUSTER": str(self.folder),
            "NODE": name,
            "HOME": str(self.folder / name),
            "TWINRAIL_SOCKET": str(self.folder / name / "s"),
        }

    def close(self):
        for listener in self.listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def _map(self, own):
        reply = struct.pack("<HH", len(self.names), self.names.index(own))
        for number, name in enumerate(self.names, 1):
            links = b"".join(bytes([{name, other} in self.cables] * 2) for other in self.names)
            reply += _record(struct.pack("<Q", number) + _record(name.encode()) + bytes(6) + links)
        return reply

    def _serve(self, listener, name):
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    if client.recv(4096)[2:3] == bytes([ASK_MAP]):
                        client.send(struct.pack("<HHH", 1, 0, 0) + self._map(name))
