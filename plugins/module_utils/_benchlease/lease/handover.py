"""From a lease that has its targets to one that its holder can use."""

from __future__ import annotations

import os
import time

from ..errors import BenchleaseError
from ..undo import Undo
from . import locks, openers, report, slices, terms
from .entry import Entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .desk import Desk
    from .ledger import Lease, Run

MAX_RUNS = 64
MAX_USERS_RUNS = 1024
EVICTION_ROUNDS = 3  # An opener may have forked meanwhile.
LOCK_SECONDS = 20


def hand_over(desk: Desk, lease: Lease, evict: bool) -> dict[str, object]:
    """Its client becomes its command, unless it is one from `acquire` or a sandbox's."""
    ledger, command = desk.ledger, None if lease.token or lease.sandbox else lease.client
    ledger.update(lease, client=None, started=time.time(), expires=None)
    if lease.ttl:
        ledger.update(lease, expires=min(lease.started + lease.ttl, terms.latest_end(lease, desk.config)))
    ledger.record("leased", lease.targets, lease.user, lease=lease)
    entry = None
    try:
        if command:
            with (entry := _entry(desk, lease, command)) as run:
                evicted = _close_to_others(desk, lease, run, evict)
        else:
            evicted = _close_to_others(desk, lease, None, evict)
    except Exception as error:
        reason = BenchleaseError.of(error).msg
        with Undo(lambda: _take_back(desk, lease, entry, reason)):
            raise
    return {**desk.receipt(lease), "evicted": evicted, **({"token": lease.token} if lease.token else {})}


def _take_back(desk: Desk, lease: Lease, entry: Entry | None, reason: str) -> None:
    if entry and not entry.run.cgroup_id:  # It has no cgroup to leave, and must live to tell the user.
        desk.ledger.remove_run(lease, entry.run)
    if lease.sandbox:  # The container that this one was to replace runs on.
        slices.leave(desk.ledger, lease)
    desk.ledger.end(lease, "refused", detail=reason)
    desk.reconcile()


def enter(desk: Desk, lease: Lease, command: str) -> dict[str, object]:
    desk.refuse_unless_owner(lease, admins_too=False)
    desk.refuse_unless_enforced()
    with _entry(desk, lease, command):
        desk.reconcile()
        desk.refuse_unless_enforced()
        desk.refuse_if_faulty(lease)
    return desk.receipt(lease)


def _entry(desk: Desk, lease: Lease, command: str) -> Entry:
    if len(lease.runs) >= MAX_RUNS:
        raise BenchleaseError("busy", f"{MAX_RUNS} commands run in this lease already", "Let some end first.")
    if sum(len(other.runs) for other in desk.state.leases if other.uid == lease.uid) >= MAX_USERS_RUNS:
        raise BenchleaseError("busy", f"{MAX_USERS_RUNS} commands of yours run in leases", "Let some end first.")
    entry = Entry(desk.state, lease, command, desk.ledger.places)
    desk.ledger.add_run(lease, entry.run)
    return entry


def _close_to_others(desk: Desk, lease: Lease, run: Run | None, evict: bool) -> list[str]:
    """Guard first and look second, so that no open falls between the two. Returns who was evicted."""
    desk.reconcile()
    desk.refuse_unless_enforced()
    desk.refuse_if_faulty(lease)
    if desk.ledger.places.is_own:
        _await_locks(lease)
    # The run's own processes don't count: the shell may have redirected them to the device.
    own = (run.runner, run.command) if run else ()
    evicted: list[str] = []
    for rounds_left in range(EVICTION_ROUNDS, -1, -1):
        found = [opener for opener in desk.openers(lease.targets) if opener.process not in own]
        found = [opener for opener in found if not (lease.sandbox and opener.is_in(lease.sandbox["slice"]))]
        if not found:
            break
        may_evict = desk.caller.is_admin(desk.config) or all(set(o.uids) == {desk.caller.uid} for o in found)
        if not (evict and may_evict and rounds_left):
            raise _in_use(lease, found, may_evict)
        openers.evict(found, desk.state.hardware, lease.targets)
        evicted += map(str, found)
        desk.ledger.record("evicted", lease.targets, lease.user, _listed(found), lease)
        desk.reconcile(has_hardware_changed=True)  # A tty that was held comes back under another number.
    return evicted


def _listed(found: list[openers.Opener]) -> str:
    names = sorted(map(str, found))
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _in_use(lease: Lease, found: list[openers.Opener], may_evict: bool) -> BenchleaseError:
    remedy = "End that process, or add --evict." if may_evict else "Ask its user to end it, or an admin to --evict it."
    message = f"{', '.join(lease.targets)} can't be leased: {_listed(found)} open"
    return BenchleaseError("device_in_use", message, f"The guard stops only new opens. {remedy}")


def _await_locks(lease: Lease) -> None:
    """The keeper takes them. Another user's keeper may be faster."""
    for name in lease.targets:
        os.close(locks.open_shared(name))
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        holders = locks.holders(lease.targets)
        for name, holder in holders.items():
            if holder.own_lease is None and holder.uid is not None:
                raise BenchleaseError("busy", f"{name} is locked by {report.lock_summary(holder)}", "Try again.")
        if [holder.own_lease for holder in holders.values()] == [lease.id] * len(lease.targets):
            return
        time.sleep(0.005)
    raise BenchleaseError("keeper_failed", "the lease's keeper didn't get its locks", "See: benchlease doctor")
