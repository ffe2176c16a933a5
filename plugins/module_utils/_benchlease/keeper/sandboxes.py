"""Requests for a sandbox's leases. While it is replaced, it holds both what it had and what it will have."""

from __future__ import annotations

import copy
import os
import re
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..guard import cgroups
from ..hardware import engines
from ..kernel import cgroup
from ..protocol import requests
from ..rules import holding, reports, taking
from ..rules.lease import Lease, Sandbox, State
from . import handover
from .calls import Call

if TYPE_CHECKING:
    from ..protocol import replies


async def _check(call: Call, engine: str, name: str) -> None:
    await call.in_thread(engines.refuse_unless_controlled, engine, call.caller.uid)
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]*", name):
        raise BenchleaseError("invalid_request", f"{name!r} isn't a container's name", "See: docker ps")


def _leases_of(call: Call, engine: str, name: str) -> list[Lease]:
    held = (lease for lease in call.bench.holders() if lease.state is State.HELD)
    return [lease for lease in held if lease.sandbox and (lease.sandbox.engine, lease.sandbox.name) == (engine, name)]


async def hold(call: Call, wish: requests.Hold) -> replies.SandboxLease:
    await _check(call, wish.engine, wish.name)
    if (mode := call.bench.mode).variant != "full":
        problem = "this kernel's guard can't follow a container" if mode.variant else mode.reason
        hint = "It needs the guard attached, on Linux 6.1 or later. See: benchlease doctor"
        raise BenchleaseError("lease_unsupported", f"a sandbox can't hold a lease here: {problem}", hint)
    starter = f"{call.bench.clock.boot} {call.caller.process}"
    sandbox = Sandbox(wish.engine, wish.name, cgroups.slice_for(wish.engine, wish.name), starter)
    names = sorted(await handover.candidates(call, wish), key=lambda name: name not in wish.prefer)
    count = wish.count if wish.tag else len(names)
    with call.keeper.change() as bench:
        held = {
            name for x in _leases_of(call, wish.engine, wish.name) for name in bench.update(x, sandbox=sandbox).targets
        }
        targets, rest = [name for name in names if name in held][:count], [name for name in names if name not in held]
        new = taking.pending(bench, call.caller)
        if len(targets) < count and not new:
            lacking = copy.copy(wish)
            lacking.count, lacking.preempt = count - len(targets), False
            new = taking.ask(bench, call.caller, lacking, rest, sandbox)
    if new:
        await handover.until_served(call, new)
        try:
            await handover.hand_over(call, call.standing(new.id), requests.Claim())
        except BenchleaseError as error:
            if not (error.code == "hook_failed" and wish.tag):
                raise
            return await hold(call, wish)  # That target is drained now.
        targets += call.standing(new.id).targets
    return {
        "changed": bool(new),
        "targets": sorted(targets),
        "cdi": call.bench.hardware.cdi_ids(sorted(targets)),
        "cgroup": sandbox.slice.removeprefix(cgroup.mount_point()),
        "slice": os.path.basename(sandbox.slice),
    }


async def let_go(call: Call, request: requests.LetGo) -> list[replies.Lease]:
    await _check(call, request.engine, request.name)
    with call.keeper.change() as bench:
        for lease in (leases := _leases_of(call, request.engine, request.name)):
            holding.let_go(bench, call.caller, lease, request.keep)
    for lease in leases if not request.keep else ():
        await call.until_gone(lease.id)
    return [reports.of_lease(bench, lease) for lease in _leases_of(call, request.engine, request.name)]
