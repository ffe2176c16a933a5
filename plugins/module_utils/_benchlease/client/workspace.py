"""On a bench: the private directory of a command from elsewhere, which lasts as long as that command's connection."""

from __future__ import annotations

import fcntl
import glob
import os
import subprocess
import tempfile
from contextlib import suppress

from ..config.locations import WORK, WORKSPACES


class Workspace:
    def __init__(self) -> None:
        prefix = f"benchlease-work-{os.geteuid()}-"
        for path in glob.glob(f"{WORKSPACES}/{prefix}*"):  # Of an agent that was killed.
            with suppress(OSError):
                _remove_if_abandoned(path)
        self.path = tempfile.mkdtemp(prefix=prefix, dir=WORKSPACES)
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        os.mkdir(f"{self.path}/{WORK}", 0o700)

    def remove(self) -> None:
        _remove(self.path)
        os.close(self._lock)


def _remove_if_abandoned(path: str) -> None:
    lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(lock).st_uid == os.geteuid() and os.listdir(lock):  # An empty one is about to be locked.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(path)
    finally:
        os.close(lock)


def _remove(path: str) -> None:
    """A command may have left read-only directories, or a mount."""
    script = 'remove() { rm -rf --one-file-system "$0"; }; remove || { chmod -R u+rwX "$0"; remove; }'
    subprocess.run(["/bin/sh", "-c", script, path], stdin=subprocess.DEVNULL, capture_output=True, check=False)
