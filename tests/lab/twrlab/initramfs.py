# SPDX-License-Identifier: MIT
"""A node's initramfs: busybox, the agent, the modules to reach the host, and its settings."""

import os
import shlex
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from .host import LAB, SYSTEM_PATH
from .kit import Kit
from .topology import Half

# The nodes' unprivileged user. A QEMU that is not root makes every shared file its own, so there
# the two must be the same for that user to own what it creates.
USER_ID = os.getuid() or 61000


def _record(number: int, name: str, mode: int, content: bytes) -> bytes:
    """One member of a "newc" cpio archive, owned by root."""
    fields = (number, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    head = ("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode()
    return head + bytes(-len(head) % 4) + content + bytes(-len(content) % 4)


def cpio(files: Mapping[str, bytes]) -> bytes:
    folders = sorted({str(parent) for name in files for parent in Path(name).parents} - {"."})
    members = [
        *((name, stat.S_IFDIR | 0o755, b"") for name in folders),
        *((name, stat.S_IFREG | 0o755, content) for name, content in files.items()),
        ("TRAILER!!!", 0, b""),
    ]
    return b"".join(_record(number, *member) for number, member in enumerate(members, 1))


def for_node(kit: Kit, halves: Sequence[Half], share: Path, rate: int | None) -> bytes:
    path = [*map(str, kit.programs), "/run/lab/bin", SYSTEM_PATH, "/run/lab/busybox"]
    settings = {
        "name": f"node{halves[0].node}",
        "user": USER_ID,
        "root": kit.root,
        "modules": kit.modules,
        "share": share,
        "path": ":".join(path),
        "module": kit.twinrail_module,
        "rate": rate or "",
    }
    files = {
        "init": LAB / "guest/init",
        "lab/bin/busybox": kit.busybox,
        "lab/bin/labctl": LAB / "guest/labctl",
        "lab/agent": kit.agent,
        **{f"modules/{file.name}": file for file in kit.boot_modules.iterdir()},
    }
    texts = {
        "lab/settings": "".join(f"{k}={shlex.quote(str(v))}\n" for k, v in settings.items()),
        "lab/folders": "".join(f"{folder}\n" for folder in kit.folders),
        "lab/halves": "".join(f"{h.mac} {h.netdev} {h.device} {h.address}\n" for h in halves),
    }
    return cpio(
        {name: file.read_bytes() for name, file in files.items()}
        | {name: os.fsencode(text) for name, text in texts.items()}
    )
