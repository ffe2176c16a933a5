"""Several people, or several terminals, in one lease."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import BenchleaseError
from ..protocol import limits
from . import holding, permissions
from .bench import Bench
from .lease import Lease, State
from .permissions import Caller


def lease_to_join(bench: Bench, caller: Caller, targets: Sequence[str]) -> Lease:
    """The one on the targets, or with none the only one that the caller may enter."""
    if targets:
        permissions.require_member(caller, lease := holding.lease_on(bench, targets))
        return lease
    leases = [x for x in bench.holders() if x.state is State.HELD and x.is_open_to(caller.uid) and not x.sandbox]
    if len(leases) != 1:
        message = f"{len(leases) or 'no'} leases are yours or shared with you"
        raise BenchleaseError("invalid_request", message, "Name a target of one lease. See: benchlease status")
    return leases[0]


def share(bench: Bench, lease: Lease, guests: Sequence[Caller], detail: str = "") -> None:
    """A guest must be someone who could have leased the targets."""
    if lease.sandbox:
        raise BenchleaseError("invalid_request", "a sandbox's lease can't be joined", "See: benchlease sandbox exec")
    for guest in guests:
        if guest.uid == lease.uid:
            hint = f"To enter it from elsewhere: benchlease shell --join {lease.targets[0]}"
            raise BenchleaseError("invalid_request", f"the lease is {guest.name}'s own", hint)
        permissions.require_user(bench, guest)
        permissions.require_usable(bench, guest, lease.targets)
    new = {guest.name: guest.uid for guest in guests if guest.name not in lease.guests}
    if len(lease.guests) + len(new) > limits.MAX_GUESTS:
        message = f"a lease is shared with at most {limits.MAX_GUESTS} users"
        raise BenchleaseError("invalid_request", message, "Unshare it with some first.")
    if new:
        bench.update(lease, guests={**lease.guests, **new})
        bench.record("shared", lease.targets, lease.user, f"with {', '.join(new)} {detail}".strip(), lease)


def unshare(bench: Bench, lease: Lease, users: Sequence[str], detail: str = "") -> None:
    """What they run in the lease is stopped, or it would keep the devices that it has open."""
    if gone := [name for name in lease.guests if name in users]:
        bench.update(lease, guests={name: uid for name, uid in lease.guests.items() if name not in gone})
        bench.update_runs(lease, (run for run in lease.runs if run.user in gone), is_stopping=True)
        bench.record("unshared", lease.targets, lease.user, f"with {', '.join(gone)} {detail}".strip(), lease)
