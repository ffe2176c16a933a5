"""The keeper of one lease: holds its advisory locks, and has it reconciled when its holder dies or its time is up."""

from __future__ import annotations

import errno
import fcntl
import os
import select
import time

from ..kernel import cgroup, clock, procfs
from ..kernel.descriptors import pidfd_open
from ..kernel.network import AddressWatch
from . import locks
from .keepers import ADDRESSES, Keepers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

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
    addresses, boot_time = AddressWatch(), clock.boot_time()
    while os.fstat(bell).st_nlink and (order := keepers.read_order(lease_id)):  # A new ledger reuses the numbers.
        deadline, watched, targets = order
        _unlock(held, keep=targets)  # A sandbox may give up some of its targets.
        held = {name: held.get(name) or locks.try_lock(name, places.is_own) for name in targets}
        sleep = LONGEST_SLEEP if all(held.values()) else 0.05
        if deadline is not None:
            sleep = min(sleep, deadline - time.time())
        boot_time += (jump := clock.jump_since(boot_time))
        is_due = sleep <= 0 or bool(jump) or (ADDRESSES in watched and addresses.have_changed())
        if not is_due and all(map(_lives, watched)):
            _wait(bell, watched, sleep, addresses.descriptors if ADDRESSES in watched else ())
        elif is_due or not _wait(bell, [], RUNNERS_TURN if all(map(_lives, watched[::2])) else 0):
            # A new process, so that it is the installed release that acts, also after an upgrade.
            helper = os.posix_spawn(places.helper[0], [*places.helper, "reconcile"], places.environment)
            # It may wait for the ledger behind the next holder, who may wait for these locks.
            while (process := procfs.identity(helper)) and keepers.read_order(lease_id):
                _wait(bell, [process], LONGEST_SLEEP)
            if not keepers.read_order(lease_id):
                _unlock(held, keep=[])
            os.waitpid(helper, 0)  # systemd would kill it with us.
            if keepers.read_order(lease_id) == order and (sleep <= 0 or not is_due):
                _wait(bell, [], PAUSE_AFTER_RECONCILE)


def _unlock(held: dict[str, int | None], keep: list[str]) -> None:
    for lock in filter(None, [held.pop(name) for name in list(held) if name not in keep]):
        os.close(lock)


def _lives(watched: str) -> bool:
    return watched == ADDRESSES or (cgroup.is_populated if watched.startswith("/") else procfs.is_alive)(watched)


def _wait(bell: int, watched: list[str], seconds: float, others: Sequence[int] = ()) -> bool:
    """Whether the bell rang."""
    processes: list[int] = []
    cgroups: list[int] = []
    try:
        for name in set(watched) - {ADDRESSES}:
            if name.startswith("/"):
                cgroups.append(os.open(f"{name}/cgroup.events", os.O_RDONLY))
                if b"populated 1" not in os.read(cgroups[-1], 4096):
                    return False
            else:
                processes.append(pidfd_open(procfs.pid_of(name)))
        if bell in select.select([bell, *processes, *others], [], cgroups, seconds)[0]:
            return bool(os.read(bell, 4096))
    except OSError as error:
        if error.errno not in (errno.ESRCH, errno.ENOENT, errno.ENODEV):
            raise
    finally:
        for descriptor in (*processes, *cgroups):
            os.close(descriptor)
    return False
