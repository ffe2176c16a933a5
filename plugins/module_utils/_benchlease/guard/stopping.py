"""Stopping the processes in a place, which is a cgroup's directory or, where there is none, one process.

An interactive shell, tmux and screen hang up on their jobs when they end, which would cut a job's grace short. So they
get SIGHUP only when their jobs are gone.
"""

from __future__ import annotations

import signal
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ..config.locations import INIT_NAME
from ..kernel import cgroup, procfs

SHELLS = ("sh", "ash", "dash", "bash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "nu")
MULTIPLEXERS = ("tmux: server", "screen", "SCREEN")
# Podman's monitor and a sandbox's init. Each would pass a signal on to a workload that has had one, and ends with it.
FORWARDERS = ("conmon", INIT_NAME)
LONGEST_PAUSE = 0.1


class Member(NamedTuple):
    process: str
    name: str
    parent: int
    is_shell: bool

    def __str__(self) -> str:
        return f"{self.name} (pid {procfs.pid_of(self.process)})"


def _is_cgroup(place: str) -> bool:
    return place.startswith("/")


def _members(place: str) -> list[Member]:
    found = []
    for pid in cgroup.pids_in(place) if _is_cgroup(place) else [procfs.pid_of(place)]:
        with suppress(OSError):  # It has just ended.
            process, name = procfs.identity(pid), procfs.command_name(pid)
            # Only a shell with job control has a use for SIGTTOU.
            is_shell = name in MULTIPLEXERS or (name in SHELLS and procfs.handles(pid, signal.SIGTTOU))
            if process and (cgroup.contains(place, pid) if _is_cgroup(place) else process == place):
                found.append(Member(process, name, procfs.parent(pid), is_shell))
    return found


def _signal(process: str, number: int) -> None:
    with suppress(PermissionError):  # Without root, a command that has become another user.
        procfs.kill(process, number)
        procfs.kill(process, signal.SIGCONT)  # A stopped process can't clean up.


def terminate(place: str, spared: Collection[str]) -> list[Member]:
    """Send SIGTERM to all but the shells and the `spared`. Returns all that were there."""
    # Parents first, or a script could take its child's end for the cue to start the next.
    members = sorted(_members(place), key=lambda member: int(member.process.partition("@")[2]))
    for member in members:
        if not (member.is_shell or member.name in FORWARDERS or member.process in spared):
            _signal(member.process, signal.SIGTERM)
    return members


def is_empty(place: str) -> bool:
    return not (cgroup.is_populated(place) if _is_cgroup(place) else procfs.is_alive(place))


def wait_until_empty(place: str, seconds: float) -> bool:
    """Meanwhile, hang up on each shell that has no job left. Returns whether the place has emptied in time."""
    deadline, pause, hung_up, has_shells = time.monotonic() + seconds, 0.001, set[str](), True
    while not is_empty(place):
        if time.monotonic() >= deadline:
            return False
        members = _members(place) if has_shells else []
        shells = {member.process for member in members if member.is_shell} - hung_up
        has_shells, parents = bool(shells), {member.parent for member in members}
        for shell in (shell for shell in shells if procfs.pid_of(shell) not in parents):
            _signal(shell, signal.SIGHUP)
            hung_up.add(shell)
        time.sleep(pause := min(1.5 * pause, LONGEST_PAUSE))
    return True


def kill(place: str, seconds: float) -> bool:
    """A cgroup is removed too. False if some process outlasts the wait."""
    if _is_cgroup(place):
        return cgroup.destroy(place, seconds)
    procfs.kill(place)
    return wait_until_empty(place, seconds)
