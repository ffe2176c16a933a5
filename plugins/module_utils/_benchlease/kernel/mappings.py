"""Devices that processes have mapped into their memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from . import statx
from .threads import OUT_OF_SIGHT

CHUNK_BYTES = 1 << 16
LONGEST_LINE = 300  # Of what is kept. A user can make a path of any length.
# A file is its file system, inode and path, since btrfs and overlays repeat inode numbers.
_FILE = rb" .... [^ ]+ ([^ ]+ [1-9].{0,200})"
_FILES = re.compile(rb"\n[^ ]+" + _FILE)
_MAPPINGS = re.compile(rb"\n(\w+)-(\w+)" + _FILE)


def _chunks(thread: int) -> Iterator[bytes]:
    """Of whole lines, each with a newline before it."""
    descriptor, rest = os.open(f"/proc/{thread}/maps", os.O_RDONLY), b""
    try:
        while chunk := os.read(descriptor, CHUNK_BYTES):
            lines, _, rest = (b"\n" + rest[:LONGEST_LINE] + chunk).rpartition(b"\n")
            yield lines
    finally:
        os.close(descriptor)


def _status(link: str, file: bytes) -> statx.Status | None:
    try:
        return statx.status(link.encode())
    except PermissionError:  # Only root may follow the link.
        _, inode, *path = file.split(None, 2)
        if not (path and path[0].startswith(b"/dev/")):
            return None
        status = statx.status(path[0])
        return status if status.inode == int(inode) else None


class Mappings:
    """For one search, in which most processes have mapped the same few libraries."""

    def __init__(self) -> None:
        self._plain: set[bytes] = set()

    def devices(self, threads: list[int]) -> dict[tuple[int, int, int], str]:
        """Each node that a process has mapped, with a link to it. This waits while the process's memory is locked."""
        found: dict[tuple[int, int, int], str] = {}
        for thread in threads:
            has_memory = False
            try:
                for lines in _chunks(thread):
                    has_memory = True
                    if not self._plain.issuperset(_FILES.findall(lines)):
                        found.update(self._devices_in(thread, lines))
            except OUT_OF_SIGHT:
                continue
            if has_memory:  # The threads share it, but one that has exited shows none.
                break
        return found

    def _devices_in(self, thread: int, lines: bytes) -> Iterator[tuple[tuple[int, int, int], str]]:
        for start, end, file in _MAPPINGS.findall(lines):
            if file in self._plain:
                continue
            link = f"/proc/{thread}/map_files/{int(start, 16):x}-{int(end, 16):x}"
            try:
                status = _status(link, file)
            except OSError:  # It is unmapped by now.
                continue
            if status and (node := status.node):
                yield node, link
            elif not status or status.inode == int(file.split()[1]):  # Or another file has just taken its place.
                self._plain.add(file)
