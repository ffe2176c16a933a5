"""Requests about leases that are held: renewing, sharing and ending them, and draining targets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..config import accounts
from ..config.stored import configured
from ..durations import timestamp
from ..errors import BenchleaseError
from ..protocol import limits, requests
from ..rules import holding, permissions, reports, sharing, taking
from ..rules.lease import Lease
from ..rules.permissions import Caller
from .calls import Call, look_up_user
from .chores import variables
from .handover import receipt, take_news

if TYPE_CHECKING:
    from ..protocol import replies


def _lease_of_token(call: Call, token: str) -> Lease:
    return taking.lease_of_token(call.bench, token, call.keeper.ledger.ending_of(token=token))


def lease_meant(call: Call, request: requests.OnLease[object]) -> Lease:
    return holding.lease_on(call.bench, request.targets) if request.targets else _lease_of_token(call, request.token)


def take_control(call: Call, lease: Lease, request: requests.Control[object]) -> str:
    return holding.take_control(call.bench, call.caller, lease, request, call.is_inside(lease))


async def describe(call: Call, request: requests.Describe) -> replies.Receipt:
    permissions.require_member(call.caller, lease := lease_meant(call, request))
    return receipt(call, lease)


async def look_up(call: Call, request: requests.LookUp) -> replies.TokenUse:
    ending = call.keeper.ledger.ending_of(token=request.token)
    if not (ending or any(lease.token == request.token for lease in call.bench.holders())):
        return {"is_known": False, "lease": None}
    if lease := taking.lease_to_enter(call.bench, request.token, request.targets, ending):
        permissions.require_holder(call.caller, lease)
    return {"is_known": True, "lease": lease.id if lease else None}


async def consider(call: Call, wish: requests.Consider) -> None:
    taking.consider(call.bench, call.caller, wish)


async def bypass(call: Call, wish: requests.Bypass) -> dict[str, str]:
    with call.keeper.change() as bench:
        return variables(bench, taking.bypass(bench, call.caller, wish))


async def renew(call: Call, request: requests.Renew) -> replies.Renewal:
    with call.keeper.change() as bench:
        before = lease_meant(call, request)
        is_at_limit = holding.renew(bench, before, request.ttl, forced := take_control(call, before, request))
    lease = call.standing(before.id)
    is_shorter = (lease.expires or 0) < (before.expires or 0)
    return {
        **receipt(call, lease, news=[] if forced else take_news(call, lease)),
        "is_at_limit": is_at_limit,
        "shortened_from": timestamp(before.expires or 0) if is_shorter else None,
    }


def _user_named(call: Call, name: str) -> Caller:
    if name.startswith("%") or (uid := accounts.id_of(name)) is None:
        raise BenchleaseError("invalid_request", f"this bench has no user named {name}", "Give a login name.")
    return look_up_user(call.keeper, uid)


async def share(call: Call, request: requests.Share) -> replies.Sharing:
    if not 0 < len(request.users) <= limits.MAX_GUESTS:
        raise requests.invalid(f"name from 1 to {limits.MAX_GUESTS} users")
    guests = [await call.in_thread(_user_named, call, name) for name in request.users]
    with call.keeper.change() as bench:
        lease = lease_meant(call, request)
        sharing.share(bench, lease, guests, take_control(call, lease, request))
    return {"lease": reports.of_lease(bench, call.standing(lease.id))}


async def unshare(call: Call, request: requests.Unshare) -> replies.Sharing:
    known = lease_meant(call, request).guests  # A guest's account may be gone by now.
    names = request.users[: limits.MAX_GUESTS + 1]
    users = [name if name in known else (await call.in_thread(_user_named, call, name)).name for name in names]
    with call.keeper.change() as bench:
        lease = lease_meant(call, request)
        sharing.unshare(bench, lease, users, take_control(call, lease, request))
    return {"lease": reports.of_lease(bench, call.standing(lease.id))}


def _meant(call: Call, leases: list[Lease]) -> list[Lease]:
    """A request that is sent again may have been carried out already. It mustn't end the next holder's lease too."""
    return [lease for lease in leases if call.first_sent is None or lease.started < call.first_sent]


async def release(call: Call, request: requests.Release) -> replies.Released:
    """Releasing again is no error, and leaves the next holder alone."""
    names = configured(call.bench.config, request.targets)
    ending = call.keeper.ledger.ending_of(token=request.token) if request.token else None
    if ending and names:
        means_another = request.force or any(map(call.is_inside, call.bench.holders_of(names)))
        ending = None if means_another or not set(names) <= set(ending.targets) else ending
    if ending:
        leases = [lease for lease in call.bench.holders() if lease.token == request.token]
    else:
        leases = _meant(call, call.bench.holders_of(names)) if names else [_lease_of_token(call, request.token)]
    if request.broken and not leases:
        message = f"nothing was drained, since {reports.ending_summary(ending) if ending else 'nobody holds it'}"
        raise BenchleaseError("invalid_request", message, "Lease it again to say that it is broken, or ask an admin.")
    before = [reports.of_lease(call.bench, lease) for lease in leases]
    outside = [lease for lease in leases if not call.runs_in(lease)]  # Inside, the end would wait for the caller.
    with call.keeper.change() as bench:
        for lease in leases:
            holding.release(bench, call.caller, lease, request, call.is_inside(lease))
    await _require_gone(call, outside)
    drained = [name for lease in leases for name in lease.targets if request.broken and name in call.bench.drains]
    return {"released": before, "drained": drained, "ended": reports.ending_summary(ending) if ending else None}


async def preempt(call: Call, request: requests.Preempt) -> replies.Preempted:
    leases = _meant(call, call.bench.in_the_way_of(configured(call.bench.config, request.targets)))
    before = [reports.of_lease(call.bench, lease) for lease in leases]
    with call.keeper.change() as bench:
        holding.preempt(bench, call.caller, leases, request.reason, request.now)
    await _require_gone(call, leases)
    return {"preempted": before}


async def _require_gone(call: Call, leases: list[Lease]) -> None:
    for lease in leases:
        if not await call.until_gone(lease.id):
            call.raise_if_faulty(lease)
            raise BenchleaseError(
                "busy",
                f"{lease.names} isn't free yet: a killed process of the lease hasn't ended",
                "It is probably stuck in a driver. The lease ends by itself when the process does.",
            )


async def drain(call: Call, request: requests.Drain) -> replies.Drained:
    with call.keeper.change() as bench:
        names = holding.drain(bench, call.caller, request.targets, request.reason)
    return {"drained": names, "leases": [reports.of_lease(bench, lease) for lease in bench.holders_of(names)]}


async def resume(call: Call, request: requests.Resume) -> replies.Resumed:
    with call.keeper.change() as bench:
        return {"resumed": holding.resume(bench, call.caller, request.targets)}
