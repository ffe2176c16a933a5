"""Requests about leases that are held: renewing and ending them, and draining targets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..config.stored import configured
from ..errors import BenchleaseError
from ..protocol import requests
from ..rules import holding, permissions, reports, taking
from ..rules.lease import Lease
from .calls import Call
from .handover import receipt, variables

if TYPE_CHECKING:
    from ..protocol import replies


def _lease_of_token(call: Call, token: str) -> Lease:
    return taking.lease_of_token(call.bench, token, call.keeper.ledger.ending_of(token=token))


def own_lease(call: Call, request: requests.OnLease[object]) -> Lease:
    lease = holding.lease_on(call.bench, request.targets) if request.targets else _lease_of_token(call, request.token)
    permissions.require_holder(call.caller, lease)
    return lease


async def describe(call: Call, request: requests.Describe) -> replies.Receipt:
    return receipt(call.bench, own_lease(call, request))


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
        is_at_limit = holding.renew(bench, lease := own_lease(call, request), request.ttl)
    return {**receipt(bench, call.standing(lease.id)), "is_at_limit": is_at_limit}


def _meant(call: Call, leases: list[Lease]) -> list[Lease]:
    """A request that is sent again may have been carried out already. It mustn't end the next holder's lease too."""
    return [lease for lease in leases if call.first_sent is None or lease.started < call.first_sent]


async def release(call: Call, request: requests.Release) -> replies.Released:
    if request.targets:
        leases = _meant(call, call.bench.holders_of(configured(call.bench.config, request.targets)))
    elif (ending := call.keeper.ledger.ending_of(token=request.token)) and ending.time >= (call.first_sent or 1e99):
        leases = [lease for lease in call.bench.holders() if lease.token == request.token]
    else:
        leases = [_lease_of_token(call, request.token)]
    before = [reports.of_lease(call.bench, lease) for lease in leases]
    with call.keeper.change() as bench:
        holding.release(bench, call.caller, leases)
    await _require_gone(call, leases)
    return {"released": before}


async def preempt(call: Call, request: requests.Preempt) -> replies.Preempted:
    leases = _meant(call, call.bench.in_the_way_of(configured(call.bench.config, request.targets)))
    before = [reports.of_lease(call.bench, lease) for lease in leases]
    with call.keeper.change() as bench:
        holding.preempt(bench, call.caller, leases, request.reason)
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


async def finish(call: Call, request: requests.Finish) -> str:
    if request.lease in call.bench.leases:
        call.keeper.reconcile()  # The command's end may not have reached the loop yet.
    if (lease := call.bench.leases.get(request.lease)) and lease.is_over:
        await call.until_gone(lease.id)
    ending = call.keeper.ledger.ending_of(request.lease)
    return reports.ending_summary(ending) if ending and ending.event != "finished" else ""


async def drain(call: Call, request: requests.Drain) -> replies.Drained:
    with call.keeper.change() as bench:
        names = holding.drain(bench, call.caller, request.targets, request.reason)
    return {"drained": names, "leases": [reports.of_lease(bench, lease) for lease in bench.holders_of(names)]}


async def resume(call: Call, request: requests.Resume) -> replies.Resumed:
    with call.keeper.change() as bench:
        return {"resumed": holding.resume(bench, call.caller, request.targets)}
