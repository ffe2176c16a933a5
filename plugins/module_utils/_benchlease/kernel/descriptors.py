"""Descriptors of processes and of files in memory. Portable builds of Python, such as conda's, don't wrap these."""

from __future__ import annotations

import os

SYS_PIDFD_SEND_SIGNAL = 424
SYS_PIDFD_OPEN = 434
SYS_PIDFD_GETFD = 438
PIDFD_THREAD = os.O_EXCL  # From Linux 6.9.
MFD_CLOEXEC = 1


def _call(function: str, *arguments: object) -> int:
    from . import libc  # Most commands never get here, and ctypes would add a twentieth to their time.

    return libc.call(function, *arguments)


def memfd_create(name: str) -> int:
    return os.memfd_create(name) if hasattr(os, "memfd_create") else _call("memfd_create", name.encode(), MFD_CLOEXEC)


def pidfd_open(pid: int, flags: int = 0) -> int:
    return _call("syscall", SYS_PIDFD_OPEN, pid, flags)


def pidfd_send_signal(pidfd: int, number: int) -> None:
    _call("syscall", SYS_PIDFD_SEND_SIGNAL, pidfd, number, None, 0)


def pidfd_getfd(pidfd: int, descriptor: int) -> int:
    return _call("syscall", SYS_PIDFD_GETFD, pidfd, descriptor, 0)
