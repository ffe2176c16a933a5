"""What holders and admins do with leases and targets once they are taken."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..config.stored import configured
from ..errors import BenchleaseError
from ..protocol import limits, requests
from . import deadlines, permissions, reports
from .bench import Bench
from .lease import Drain, Lease, Run, State
from .permissions import Caller

FORCED = "with --force"


def lease_on(bench: Bench, targets: Sequence[str]) -> Lease:
    leases = [lease for lease in bench.holders_of(configured(bench.config, targets)) if lease.state is State.HELD]
    if len(leases) != 1:
        hint = "Name the targets of one lease. See: benchlease status"
        raise BenchleaseError("invalid_request", f"{len(leases) or 'no'} leases hold {', '.join(targets)}", hint)
    return leases[0]


def take_control(bench: Bench, caller: Caller, lease: Lease, request: requests.Control[Any], is_inside: bool) -> str:
    """Raises unless the caller may do this to the lease. Returns the detail for the history, which is FORCED or empty.

    Agents that share a user have leases of their own, so being that user isn't enough.
    """
    permissions.require_holder(caller, lease)
    if is_inside or (request.token and request.token == lease.token):
        return ""
    verb = type(request).__name__.lower()
    if not request.force:
        holder = reports.summary(bench, lease)
        message = f"you are outside the lease on {lease.names} and have no token for it; it is held by {holder}"
        way = "Give its token" if lease.token else "Do this inside the lease"
        hint = f"{way}, or add --force, which is logged and which its holder is told of."
        raise BenchleaseError("not_allowed", message, hint)
    if not isinstance(request, requests.Release):  # Its end tells of that.
        bench.tell_holder(lease, f"{caller.name} has used `{verb} --force` on the lease on {lease.names}")
    return FORCED


def renew(bench: Bench, lease: Lease, ttl: int, detail: str = "") -> bool:
    """Returns whether the bench's limit cut the renewal short. A `ttl` of 0 stands for the last one."""
    if not lease.ttl:
        raise BenchleaseError("invalid_request", "that lease lasts as long as its command", "Only `acquire` has a TTL.")
    wanted, limit = bench.clock.now + (ttl or lease.ttl), bench.latest_end(lease)
    bench.update(lease, ttl=ttl or lease.ttl, expires=min(wanted, limit))
    bench.record("renewed", lease.targets, lease.user, detail, lease)
    return limit < wanted


def release(bench: Bench, caller: Caller, lease: Lease, request: requests.Release, is_inside: bool = False) -> None:
    """An admin needs no force for another user's lease, since the history names the admin."""
    if lease.uid != caller.uid and permissions.is_admin(bench, caller):
        bench.end(lease, "released", caller.name)
    elif lease.is_over and not request.broken:
        permissions.require_holder(caller, lease)
    else:
        bench.end(lease, "released", caller.name, take_control(bench, caller, lease, request, is_inside))
    if request.broken:
        named = set(configured(bench.config, request.targets))
        _drain(bench, caller, [name for name in bench.targets_of(lease) if name in named or not named], request.broken)


def preempt(bench: Bench, caller: Caller, leases: Sequence[Lease], reason: str, now: bool = False) -> None:
    permissions.require_admin(bench, caller, "preempt")
    for lease in leases:
        bench.end(lease, "preempted", caller.name, reason)
        if now:
            deadlines.skip_grace(bench, lease)


def drain(bench: Bench, caller: Caller, targets: Sequence[str], reason: str) -> list[str]:
    permissions.require_admin(bench, caller, "drain")
    _drain(bench, caller, names := configured(bench.config, targets), reason)
    return names


def _drain(bench: Bench, caller: Caller, names: list[str], reason: str) -> None:
    bench.drains.update((name, Drain(name, caller.name, reason, bench.clock.now)) for name in names)
    bench.record("drained", names, caller.name, reason)


def resume(bench: Bench, caller: Caller, targets: Sequence[str]) -> list[str]:
    permissions.require_admin(bench, caller, "resume")
    names = [name for name in configured(bench.config, targets) if bench.drains.pop(name, None)]
    if names:
        bench.record("resumed", names, caller.name)
    return names


def admit(bench: Bench, lease: Lease, still_there: Mapping[str, str], cgroup: str, what: str, detail: str = "") -> None:
    """`still_there` is what the lease has admitted, without the cgroups that have gone."""
    others = (other for other in bench.holders() if other.uid == lease.uid and other.id != lease.id)
    if len(still_there) + sum(len(other.admitted) for other in others) >= limits.MAX_ADMITTED:
        message = f"your leases have admitted {limits.MAX_ADMITTED}"
        raise BenchleaseError("invalid_request", message, "Stop some first.")
    bench.update(lease, admitted={**still_there, cgroup: what})
    bench.record("admitted", lease.targets, lease.user, f"{what} {detail}".strip(), lease)


def leave(bench: Bench, lease: Lease, runs: list[Run]) -> None:
    """The process that these runs are of is outside again. A lease that it had taken for itself ends."""
    bench.update_runs(lease, runs, is_stopping=True)
    if not (lease.token or all(run.is_joined for run in runs)):
        bench.end(lease, "finished")


def let_go(bench: Bench, caller: Caller, lease: Lease, keep: Sequence[str]) -> None:
    """Take all but `keep` from one of a sandbox's leases. Its container is stopped only if it keeps nothing at all."""
    kept = tuple(name for name in lease.targets if name in keep)
    if not kept:
        bench.end(bench.update(lease, sandbox=None) if keep else lease, "released", caller.name)
    elif kept != lease.targets:
        rest = tuple(name for name in lease.targets if name not in keep)
        bench.update(lease, targets=kept)
        # As a lease of their own, so that they are cleaned before they pass on.
        bench.enqueue(given_back := replace(lease, id=bench.last_id + 1, targets=rest, sandbox=None, runs=()))
        bench.end(given_back, "released", caller.name)
