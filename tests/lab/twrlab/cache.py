# SPDX-License-Identifier: MIT
"""Downloads kept outside the checkout, safe against concurrent and interrupted runs."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from .host import say


def cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base).resolve() / "twinrail" / "lab"


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(name: str, recipe: object, fill: Callable[[Path], None]) -> Path:
    """Returns the folder that `fill` makes, calling it only if no finished one exists.

    A changed `recipe` names a new folder. The mark is written last, so a folder without one is
    what an interrupted run left, and is made again.
    """
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
    folder = cache_dir() / f"{name}-{digest}"
    mark = folder / ".complete"
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not mark.exists():
            say(f"fetching {name} into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            mark.touch()
    return folder
