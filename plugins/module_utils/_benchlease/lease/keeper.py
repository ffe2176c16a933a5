"""The keeper of one lease: holds its advisory locks, and has it reconciled when its holder dies or its time is up."""

from __future__ import annotations

import fcntl
import os
import select
import stat
import time

from ..kernel import procfs
from . import keepers, locations

# The deadline is on the wall clock, which may jump.
LONGEST_SLEEP = 10.0
PAUSE_AFTER_RECONCILE = 1.0
# When a command ends, its `benchlease run` normally reconciles within this time.
RUNNERS_TURN = 0.08


def keep(lease_id: int) -> None:
    try:
        bell = os.open(keepers.bell_path(lease_id), os.O_RDWR | os.O_NONBLOCK)
    except FileNotFoundError:  # The lease is over already.
        return
    locks: dict[str, int | None] = {}
    while order := keepers.read_order(lease_id):
        deadline, processes, targets = order
        locks = {name: locks.get(name) or _try_lock(name) for name in targets}
        sleep = LONGEST_SLEEP if all(locks.values()) else 0.1
        if deadline is not None:
            sleep = min(sleep, deadline - time.time())
        if sleep > 0 and all(map(procfs.is_alive, processes)):
            _wait(bell, processes, sleep)
        elif not _wait(bell, [], RUNNERS_TURN):
            # A new process, so that it is the installed release that acts, also after an upgrade.
            helper = os.posix_spawn(locations.HELPER, [locations.HELPER, "reconcile"], locations.SYSTEM_ENVIRONMENT)
            os.waitpid(helper, 0)
            _wait(bell, [], PAUSE_AFTER_RECONCILE)


def _wait(bell: int, processes: list[str], seconds: float) -> bool:
    """Whether the bell rang."""
    watched = []
    try:
        for process in processes:
            watched.append(os.pidfd_open(procfs.pid_of(process)))
        if bell in select.select([bell, *watched], [], [], seconds)[0]:
            return bool(os.read(bell, 4096))
    except ProcessLookupError:
        pass
    finally:
        for descriptor in watched:
            os.close(descriptor)
    return False


def _try_lock(target: str) -> int | None:
    directory = _open_lock_directory()
    try:
        lock = os.open(f"{target}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644, dir_fd=directory)
    finally:
        os.close(directory)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def _open_lock_directory() -> int:
    """Anyone can write to /run/lock, so whatever else has our directory's name is moved aside."""
    while True:
        try:
            os.mkdir(locations.LOCKS, 0o755)
        except FileExistsError:
            pass
        directory = os.open(locations.LOCKS, os.O_PATH | os.O_NOFOLLOW)
        status = os.fstat(directory)
        if stat.S_ISDIR(status.st_mode) and status.st_uid == 0 and not status.st_mode & 0o022:
            return directory
        os.close(directory)
        os.rename(locations.LOCKS, f"{locations.LOCKS}.{os.urandom(4).hex()}")
