"""Keeping the helper out of its caller's hands while it has the bench to itself."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import resource
import stat

from ..errors import BenchleaseError
from ..kernel import cgroup, namespaces

# With less, reading sysfs could fail, and a leased cable would look unplugged.
LEAST_LIMITS = {
    resource.RLIMIT_NOFILE: 1024,
    resource.RLIMIT_STACK: 8 << 20,
    resource.RLIMIT_CPU: 600,
    **dict.fromkeys((resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE), 4 << 30),
}
F_GET_SEALS = 1034  # Only files in memory answer it.


class Independence:
    """A caller who could stop or freeze the helper would keep every lease from ending, and new nodes unguarded."""

    def __enter__(self) -> None:
        for number in (_signal.SIGTSTP, _signal.SIGTTIN, _signal.SIGTTOU):
            _signal.signal(number, _signal.SIG_IGN)
        _refuse_files_as_streams()
        os.environ.clear()  # Where sudo passes variables on, SQLite and libc would take paths from them.
        _raise_limits()
        namespaces.join_first_mounts()
        self._home = cgroup.usable_directory_of(os.getpid()) if cgroup.find_mount_point() else ""
        if self._home and cgroup.is_delegated(self._home):
            cgroup.move(os.getpid(), cgroup.mount_point())
        else:
            self._home = ""

    def __exit__(self, *_: object) -> None:
        """Back under the caller's limits, since the caller decides how long the reply takes."""
        try:
            if self._home:
                cgroup.move(os.getpid(), self._home)
        except OSError:  # It has ended with its lease.
            pass


def _refuse_files_as_streams() -> None:
    """Each program that the helper starts closes them, which a user's FUSE server could hold up for good."""
    try:
        for stream in (0, 1, 2):
            if stat.S_ISREG(os.fstat(stream).st_mode):
                fcntl.fcntl(stream, F_GET_SEALS)
    except OSError:
        message = "the helper's input and output must be pipes, not files"
        raise BenchleaseError("invalid_request", message, "Use the benchlease command.") from None


def _raise_limits() -> None:
    for limit, least in LEAST_LIMITS.items():
        soft, hard = resource.getrlimit(limit)
        try:
            if 0 <= soft < least:
                resource.setrlimit(limit, (least, least if 0 <= hard < least else hard))
        except ValueError:
            hint = "Call it from a shell whose ulimit isn't lowered."
            raise BenchleaseError("system_error", "the helper can't raise its resource limits", hint) from None
