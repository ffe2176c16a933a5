"""What the kernel knows of a file without asking its file system's server, which may be dead or a user's."""

from __future__ import annotations

import ctypes
import stat
import struct
from typing import NamedTuple

from . import libc

AT_FDCWD = -100
AT_NO_AUTOMOUNT, AT_EMPTY_PATH, AT_STATX_DONT_SYNC = 0x800, 0x1000, 0x4000
STATX_TYPE, STATX_NLINK, STATX_INO = 0x1, 0x4, 0x100
_FLAGS = AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_DONT_SYNC
_MASK = STATX_TYPE | STATX_NLINK | STATX_INO
_Buffer = ctypes.c_char * 256
_unpack = struct.Struct("=16xI8xH2xQ88xIIII").unpack_from


class Status(NamedTuple):
    links: int
    mode: int
    inode: int
    major: int
    minor: int
    file_system_major: int
    file_system_minor: int

    @property
    def node(self) -> tuple[int, int, int] | None:
        """Whether it is a block device, its major and its minor. None for any other file."""
        kind = stat.S_IFMT(self.mode)
        return (kind == stat.S_IFBLK, self.major, self.minor) if kind in (stat.S_IFCHR, stat.S_IFBLK) else None

    @property
    def file_system(self) -> tuple[int, int]:
        return self.file_system_major, self.file_system_minor


def status(path: bytes, directory: int = AT_FDCWD) -> Status:
    """It follows links. With an empty path, of the descriptor `directory` itself."""
    buffer = _Buffer()
    # Not through libc.call, which would double the time for each descriptor on the bench.
    if libc.library.statx(directory, path, _FLAGS, _MASK, buffer):
        raise libc.last_error()
    return Status._make(_unpack(buffer))
