"""A process's threads and their descriptors. /proc has a directory for each thread, though it lists only the first."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

from . import libc, procfs, statx
from .descriptors import PIDFD_THREAD, pidfd_getfd, pidfd_open

SYS_KCMP = {"x86_64": 312, "aarch64": 272, "riscv64": 272, "ppc64le": 354, "s390x": 343}
KCMP_FILES = 2
LINKS_WITH_ONE_THREAD = 3
OUT_OF_SIGHT = (FileNotFoundError, ProcessLookupError, PermissionError)  # It has ended, or is another user's.
# For a 32-bit system, a 64-bit kernel has other calls at these numbers.
_KCMP = SYS_KCMP.get(os.uname().machine) if struct.calcsize("P") == 8 else None


def of(pid: int) -> list[int]:
    """The main thread first, even if it has exited."""
    directory = f"/proc/{pid}/task"
    return [pid] if os.stat(directory).st_nlink == LINKS_WITH_ONE_THREAD else list(map(int, os.listdir(directory)))


def living(pid: int) -> int:
    """The main thread, unless it has exited and others haven't."""
    for thread in of(pid):
        try:
            if procfs.read(f"/proc/{thread}/stat").rpartition(b") ")[2][:1] not in procfs.ZOMBIE_STATES:
                return thread
        except OUT_OF_SIGHT:
            continue
    return pid


def _share_descriptors(one: int, other: int) -> bool:
    """False where the kernel doesn't tell."""
    try:
        return _KCMP is not None and not libc.call("syscall", _KCMP, one, other, KCMP_FILES, 0, 0)
    except OSError:
        return False


def descriptors(threads: list[int]) -> Iterator[tuple[int, int, statx.Status]]:
    """Thread, number and status of each descriptor, mostly without those that a thread shares with an earlier one."""
    searched = None
    for thread in threads:
        # Comparing after the search, since a thread that exited during it shares nothing.
        if searched and _share_descriptors(searched, thread):
            continue
        try:
            yield from _descriptors_of(thread)
        except OUT_OF_SIGHT:
            continue
        searched = thread


def _descriptors_of(thread: int) -> list[tuple[int, int, statx.Status]]:
    found, directory = [], os.open(f"/proc/{thread}/fd", os.O_RDONLY)
    try:
        for number in os.listdir(directory):
            try:
                found.append((thread, int(number), statx.status(number.encode(), directory)))
            except OSError:  # It is closed by now, or on a user's FUSE mount, where no device opens.
                continue
    finally:
        os.close(directory)
    return found


def only_names(thread: int, number: int) -> bool:
    """Whether a descriptor was opened with O_PATH, so that nothing can be done through it."""
    flags = procfs.read(f"/proc/{thread}/fdinfo/{number}").partition(b"flags:")[2].split(None, 1)[0]
    return bool(int(flags, 8) & os.O_PATH)


def copy_descriptor(pid: int, thread: int, number: int) -> int:
    """It takes the right to trace the process, and Linux 6.9 for any thread but the main one."""
    handle = pidfd_open(thread, 0 if thread == pid else PIDFD_THREAD)
    try:
        return pidfd_getfd(handle, number)
    finally:
        os.close(handle)
