"""From a request for targets to a lease that its holder can use."""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..guard import cgroups
from ..hardware import openers
from ..kernel import cgroup, procfs
from ..protocol import requests
from ..rules import permissions, reports, taking
from ..rules.bench import Bench
from ..rules.lease import Lease, Run
from ..undo import Undo
from .calls import Call
from .jobs import STOP_SECONDS

if TYPE_CHECKING:
    from ..protocol import replies

EVICTION_ROUNDS = 3  # An opener may have forked meanwhile.
MOST_NAMED = 10


def variables(bench: Bench, names: list[str]) -> dict[str, str]:
    paths = (path for name in names for path in sorted(bench.hardware.nodes(name).values()))
    return bench.hardware.variables(names, map(os.path.realpath, paths))


def receipt(bench: Bench, lease: Lease, evicted: list[str] | None = None) -> replies.Receipt:
    names = bench.targets_of(lease)
    return {
        **bench.mode.report(),  # type: ignore[typeddict-item]  # It lacks only optional keys.
        "lease": reports.of_lease(bench, lease),
        "absent": [thing for name in names for thing in bench.hardware.absent(name)],
        "env": variables(bench, names),
        "evicted": evicted or [],
    }


def _turn(call: Call, lease: Lease) -> replies.Turn:
    permissions.require_holder(call.caller, lease)
    hardware = call.bench.hardware
    has_neighbours = hardware.cables(lease.targets) and hardware.other_ports(lease.targets)
    return {"lease": lease.id, "hides_cables": bool(has_neighbours) and not call.keeper.places.is_own}


async def candidates(call: Call, wish: requests.Wish[object]) -> list[str]:
    """Where a tag leaves a choice, the targets that some process has open come last."""
    names = taking.candidates(call.bench, call.caller, wish)
    if not (wish.tag and len(names) > wish.count):
        return names
    open_nodes = {opener.node for opener in await call.openers(names)}
    return taking.candidates(call.bench, call.caller, wish, open_nodes)


async def wait_for_turn(call: Call, wish: requests.Wish[replies.Turn]) -> replies.Turn:
    if not (lease := taking.pending(call.bench, call.caller)):
        names = await candidates(call, wish)
        with call.keeper.change() as bench:
            lease = taking.ask(bench, call.caller, wish, names)
    if call.standing(lease.id).wants:
        await call.waiters.wait(lease.id, call.tell)
        call.keeper.prepare_for_a_move()
    return _turn(call, call.standing(lease.id))


async def run(call: Call, wish: requests.Run) -> replies.Turn:
    call.keeper.prepare_for_a_move()
    if not wish.tag and (wish.token or not wish.targets):
        ending = call.keeper.ledger.ending_of(token=wish.token)
        if lease := taking.lease_to_enter(call.bench, wish.token, wish.targets, ending):
            return _turn(call, lease)
    return await wait_for_turn(call, wish)


async def enter(call: Call, request: requests.Enter) -> replies.Turn:
    return _turn(call, call.standing(request.lease))


async def claim(call: Call, request: requests.Claim) -> replies.Receipt:
    lease = call.standing(request.lease)
    take = hand_over if lease.client == call.caller.process else _let_in
    evicted = await take(call, lease, request.evict, request.pid)
    return receipt(call.bench, call.standing(lease.id), evicted)


async def hand_over(call: Call, lease: Lease, evict: bool, pid: int = 0) -> list[str]:
    """Make a preparing lease a held one, or end it. Returns who was evicted."""

    def refuse(reason: str) -> None:
        with call.keeper.change() as bench:
            if lease.id in bench.leases:  # A container that its sandbox was to replace runs on.
                bench.end(bench.update(lease, sandbox=None), "refused", detail=reason)

    call.bench.claimed.add(lease.id)
    try:
        return await _let_in(call, lease, evict, pid)
    except Exception as error:
        reason = BenchleaseError.of(error).msg
        try:
            with Undo(lambda: refuse(reason)):
                raise
        finally:
            await call.until_gone(lease.id)
    finally:
        call.bench.claimed.discard(lease.id)


async def _let_in(call: Call, lease: Lease, evict: bool, pid: int) -> list[str]:
    """Move the client's child into a lease. Meanwhile, for a new lease, look for strangers that have a device open."""
    taking.require_claimable(call.bench, call.caller, lease)
    call.raise_if_faulty(lease)
    if call.keeper.places.is_own and not call.keeper.locks.has(lease.targets):
        raise BenchleaseError("busy", f"another user was faster to lock {lease.names}", "Try again.")
    command = _child_of_caller(call, pid) if pid else None
    run, evicted = await asyncio.gather(
        _new_run(call, lease, command), _clear_devices(call, lease, command, evict), return_exceptions=True
    )
    try:
        lease = call.standing(lease.id)
        if isinstance(run, BaseException):
            raise run
        if isinstance(evicted, BaseException):
            raise evicted
        with call.keeper.change() as bench:
            taking.let_in(bench, call.caller, lease, run)
    except Exception:
        if isinstance(run, Run) and run.cgroup_id:
            await call.in_thread(cgroup.destroy, run.cgroup, STOP_SECONDS)
        raise
    permissions.require_guard(bench)
    call.raise_if_faulty(lease)
    return evicted


async def _new_run(call: Call, lease: Lease, command: str | None) -> Run | None:
    """None if there is no command, or if a keeper let it in just before it was restarted."""
    if not command or any(run.command == command for run in lease.runs):
        return None
    bench, keeper = call.bench, call.keeper
    taking.require_room_for_a_run(bench, lease)
    run = cgroups.run_without_cgroup(bench, lease.id, call.caller.process, command)
    if keeper.places.is_own or not cgroup.find_mount_point():
        return run
    return await call.in_thread(cgroups.enter, run, bench.mode.variant, cgroups.of_leases(bench), keeper.abandoned)


def _child_of_caller(call: Call, pid: int) -> str:
    """The identity of a process that the client has started, and that is wholly its user's."""
    try:
        process, is_child = procfs.identity(pid), procfs.parent(pid) == procfs.pid_of(call.caller.process)
        if process and is_child and set(procfs.uids(pid)) == {call.caller.uid} and procfs.is_alive(call.caller.process):
            return process
    except (FileNotFoundError, ProcessLookupError):
        pass
    message = f"process {pid} isn't a child of the process of {call.caller.name} that asks"
    raise BenchleaseError("not_allowed", message, "Enter a lease with: benchlease run")


async def _clear_devices(call: Call, lease: Lease, command: str | None, evict: bool) -> list[str]:
    """The targets are guarded already, so no open falls between the guard and this search. Returns who was evicted."""
    own = (call.caller.process, command) if command else ()  # The shell may have redirected these to the device.
    evicted: list[str] = []
    for rounds_left in range(EVICTION_ROUNDS, -1, -1) if lease.client else ():
        found = [opener for opener in await call.openers(lease.targets) if opener.process not in own]
        if not (found := [opener for opener in found if not (lease.sandbox and opener.is_in(lease.sandbox.slice))]):
            break
        call.standing(lease.id)
        may_evict = permissions.is_admin(call.bench, call.caller) or all(set(x.uids) == {lease.uid} for x in found)
        if not (evict and may_evict and rounds_left):
            raise _in_use(lease, found, may_evict)
        with call.keeper.change() as bench:
            bench.record("evicted", lease.targets, lease.user, _listed(found), lease)
        await call.in_thread(openers.evict, found, bench.hardware.cables(lease.targets))
        evicted += map(str, found)
        await call.keeper.rescan(is_patient=True)  # A tty that was held comes back under another number.
    return evicted


def _listed(found: list[openers.Opener]) -> str:
    names = sorted(map(str, found))
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)


def _in_use(lease: Lease, found: list[openers.Opener], may_evict: bool) -> BenchleaseError:
    remedy = "End that process, or add --evict." if may_evict else "Ask its user to end it, or an admin to --evict it."
    message = f"{lease.names} can't be leased: {_listed(found)} open"
    return BenchleaseError("device_in_use", message, f"The guard stops only new opens. {remedy}")


def cables_to_hide(bench: Bench, uid: int, pid: int, lease_id: int) -> list[str]:
    """For the helper: each cable's port, after a - to hide it or a + to show it. Enclosing leases' cables show too."""
    if not (lease := bench.leases.get(lease_id)) or lease.uid != uid or lease.wants:
        raise PermissionError("the lease has ended, or isn't yours")
    home = cgroup.directory_of(pid)
    enclosing = [x for x in bench.holders() if any(cgroup.is_within(home, outer) for outer in x.own_cgroups())]
    names = [name for one in (lease, *enclosing) for name in bench.targets_of(one)]
    shown = [f"+{cable.usb['port']}" for cable in bench.hardware.cables(names)]
    return [*(f"-{port}" for port in bench.hardware.other_ports(names)), *shown]
