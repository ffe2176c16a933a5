"""Keeping the helper out of its caller's hands while it has the bench to itself."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import resource

from ..errors import BenchleaseError
from ..kernel import cgroup, namespaces

# With less, reading sysfs could fail, and a leased cable would look unplugged.
LEAST_LIMITS = {
    resource.RLIMIT_NOFILE: 1024,
    resource.RLIMIT_STACK: 8 << 20,
    resource.RLIMIT_CPU: 600,
    **dict.fromkeys((resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE), 4 << 30),
}


class Independence:
    """A caller who could stop or freeze the helper would keep every lease from ending, and new nodes unguarded."""

    def __enter__(self) -> None:
        for number in (_signal.SIGTSTP, _signal.SIGTTIN, _signal.SIGTTOU):
            _signal.signal(number, _signal.SIG_IGN)
        _raise_limits()
        namespaces.join_first_mounts()
        self._home = cgroup.directory_of(os.getpid()) if cgroup.find_mount_point() else ""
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


def _raise_limits() -> None:
    for limit, least in LEAST_LIMITS.items():
        soft, hard = resource.getrlimit(limit)
        try:
            if 0 <= soft < least:
                resource.setrlimit(limit, (least, least if 0 <= hard < least else hard))
        except ValueError:
            hint = "Call it from a shell whose ulimit isn't lowered."
            raise BenchleaseError("system_error", "the helper can't raise its resource limits", hint) from None
