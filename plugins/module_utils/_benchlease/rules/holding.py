"""What holders and admins do with leases and targets once they are taken."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..config.stored import configured
from ..errors import BenchleaseError
from ..protocol import limits
from . import permissions
from .bench import Bench
from .lease import Drain, Lease, State
from .permissions import Caller


def lease_on(bench: Bench, targets: Sequence[str]) -> Lease:
    leases = [lease for lease in bench.holders_of(configured(bench.config, targets)) if lease.state is State.HELD]
    if len(leases) != 1:
        hint = "Name the targets of one lease. See: benchlease status"
        raise BenchleaseError("invalid_request", f"{len(leases) or 'no'} leases hold {', '.join(targets)}", hint)
    return leases[0]


def renew(bench: Bench, lease: Lease, ttl: int) -> bool:
    """Returns whether the bench's limit cut the renewal short. A `ttl` of 0 stands for the last one."""
    if not lease.ttl:
        raise BenchleaseError("invalid_request", "that lease lasts as long as its command", "Only `acquire` has a TTL.")
    wanted, limit = bench.clock.now + (ttl or lease.ttl), bench.latest_end(lease)
    bench.update(lease, ttl=ttl or lease.ttl, expires=min(wanted, limit))
    bench.record("renewed", lease.targets, lease.user, of=lease)
    return limit < wanted


def release(bench: Bench, caller: Caller, leases: Sequence[Lease]) -> None:
    for lease in leases:
        if not permissions.is_admin(bench, caller):
            permissions.require_holder(caller, lease)
        bench.end(lease, "released", caller.name)


def preempt(bench: Bench, caller: Caller, leases: Sequence[Lease], reason: str) -> None:
    permissions.require_admin(bench, caller, "preempt")
    for lease in leases:
        bench.end(lease, "preempted", caller.name, reason)


def drain(bench: Bench, caller: Caller, targets: Sequence[str], reason: str) -> list[str]:
    permissions.require_admin(bench, caller, "drain")
    names = configured(bench.config, targets)
    bench.drains.update((name, Drain(name, caller.name, reason, bench.clock.now)) for name in names)
    bench.record("drained", names, caller.name, reason)
    return names


def resume(bench: Bench, caller: Caller, targets: Sequence[str]) -> list[str]:
    permissions.require_admin(bench, caller, "resume")
    names = [name for name in configured(bench.config, targets) if bench.drains.pop(name, None)]
    if names:
        bench.record("resumed", names, caller.name)
    return names


def admit(bench: Bench, lease: Lease, still_there: Mapping[str, str], cgroup: str, what: str) -> None:
    """`still_there` is what the lease has admitted, without the cgroups that have gone."""
    others = (other for other in bench.holders() if other.uid == lease.uid and other.id != lease.id)
    if len(still_there) + sum(len(other.admitted) for other in others) >= limits.MAX_ADMITTED:
        message = f"your leases have admitted {limits.MAX_ADMITTED}"
        raise BenchleaseError("invalid_request", message, "Stop some first.")
    bench.update(lease, admitted={**still_there, cgroup: what})
    bench.record("admitted", lease.targets, lease.user, what, lease)


def let_go(bench: Bench, caller: Caller, lease: Lease, keep: Sequence[str]) -> None:
    """Take all but `keep` from one of a sandbox's leases. Its container is stopped only if it keeps nothing at all."""
    kept = tuple(name for name in lease.targets if name in keep)
    if not kept:
        bench.end(bench.update(lease, sandbox=None) if keep else lease, "released", caller.name)
    elif kept != lease.targets:
        bench.record("released", [name for name in lease.targets if name not in keep], caller.name, of=lease)
        bench.update(lease, targets=kept)
