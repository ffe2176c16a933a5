"""Noticing when a process ends, or a cgroup fills or empties."""

from __future__ import annotations

import errno
import os
import select

from ..kernel import procfs
from ..kernel.descriptors import pidfd_open

# EINVAL is for a pid that now belongs to a thread.
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ENODEV, errno.ESRCH, errno.EINVAL)


class Watches:
    """Its descriptor is readable when something has changed. Cgroups go by directory, and processes by identity."""

    def __init__(self) -> None:
        self._poll = select.epoll()
        self._open: dict[str, int] = {}
        self._alive: set[str] = set()

    def fileno(self) -> int:
        return self._poll.fileno()

    def alive_among(self, wanted: set[str]) -> set[str]:
        """Watch exactly these from now on. Returns the processes that run, and the cgroups that have processes."""
        changed = {descriptor for descriptor, _ in self._poll.poll(0, len(self._open) + 1)}
        stale = [name for name, descriptor in self._open.items() if descriptor in changed] if changed else []
        for name in {*stale, *(self._open.keys() - wanted)}:
            self._poll.unregister(self._open[name])
            os.close(self._open.pop(name))
            self._alive.discard(name)
        for name in wanted - self._open.keys():
            try:
                (self._watch_cgroup if name.startswith("/") else self._watch_process)(name)
            except OSError as error:
                if error.errno not in GONE:  # No lease may end because the keeper couldn't look.
                    raise
        return self._alive

    def _watch_process(self, process: str) -> None:
        descriptor = pidfd_open(procfs.pid_of(process))
        if procfs.is_alive(process):
            self._add(process, descriptor, select.EPOLLIN)
            self._alive.add(process)
        else:
            os.close(descriptor)

    def _watch_cgroup(self, directory: str) -> None:
        descriptor = os.open(f"{directory}/cgroup.events", os.O_RDONLY)
        self._add(directory, descriptor, select.EPOLLPRI)
        if b"populated 1" in os.read(descriptor, 4096):
            self._alive.add(directory)

    def _add(self, name: str, descriptor: int, events: int) -> None:
        self._open[name] = descriptor
        self._poll.register(descriptor, events)
