"""The keeper of one lease: holds its advisory locks, and has it reconciled when its holder dies or its time is up."""

from __future__ import annotations

import fcntl
import os
import select
import time

from ..kernel import procfs
from . import locks
from .keepers import Keepers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .locations import Places

# The deadline is on the wall clock, which may jump.
LONGEST_SLEEP = 10.0
PAUSE_AFTER_RECONCILE = 1.0
# When a command ends, its `benchlease run` normally reconciles within this time.
RUNNERS_TURN = 0.08


def keep(places: Places, lease_id: int) -> None:
    os.closerange(3, 1024)  # A fork has what its user's shell had open.
    keepers = Keepers(places)
    try:
        bell = os.open(keepers.bell_path(lease_id), os.O_RDWR | os.O_NONBLOCK)
        fcntl.flock(bell, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (FileNotFoundError, BlockingIOError):  # The lease is over already, or has a keeper.
        return
    held: dict[str, int | None] = {}
    while order := keepers.read_order(lease_id):
        deadline, processes, targets = order
        held = {name: held.get(name) or locks.try_lock(name, places.is_own) for name in targets}
        sleep = LONGEST_SLEEP if all(held.values()) else 0.05
        if deadline is not None:
            sleep = min(sleep, deadline - time.time())
        if sleep > 0 and all(map(procfs.is_alive, processes)):
            _wait(bell, processes, sleep)
        elif not _wait(bell, [], RUNNERS_TURN if sleep > 0 and all(map(procfs.is_alive, processes[::2])) else 0):
            # A new process, so that it is the installed release that acts, also after an upgrade.
            helper = os.posix_spawn(places.helper[0], [*places.helper, "reconcile"], places.environment)
            # It may wait for the ledger behind the next holder, who may wait for these locks.
            while (process := procfs.identity(helper)) and keepers.read_order(lease_id):
                _wait(bell, [process], LONGEST_SLEEP)
            if not keepers.read_order(lease_id):
                for lock in filter(None, held.values()):
                    os.close(lock)
            os.waitpid(helper, 0)  # systemd would kill it with us.
            if keepers.read_order(lease_id) == order:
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
