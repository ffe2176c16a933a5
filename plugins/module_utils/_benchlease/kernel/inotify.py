"""Hearing of what is made in some directories."""

from __future__ import annotations

import os
import struct
from contextlib import suppress

from . import libc

IN_CREATE = 0x100
HEADER = struct.Struct("iIII")


class Creations:
    """Its descriptor is readable when there are names to read."""

    def __init__(self) -> None:
        self._descriptor = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def fileno(self) -> int:
        return self._descriptor

    def watch(self, directory: str) -> None:
        """Does nothing if it is watched already, or isn't there."""
        with suppress(OSError):
            libc.call("inotify_add_watch", self._descriptor, os.fsencode(directory), IN_CREATE)

    def names(self) -> list[str]:
        found = []
        with suppress(BlockingIOError):
            events, offset = os.read(self._descriptor, 1 << 16), 0
            while offset < len(events):
                end = offset + HEADER.size + HEADER.unpack_from(events, offset)[3]
                found.append(os.fsdecode(events[offset + HEADER.size : end].rstrip(b"\0")))
                offset = end
        return found
