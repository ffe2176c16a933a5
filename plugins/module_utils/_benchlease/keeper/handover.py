"""From a request for targets to a lease that its holder can use."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..guard import cgroups
from ..hardware import engine_settings, openers
from ..kernel import cgroup, procfs
from ..protocol import requests
from ..rules import chores, notices, permissions, reports, sharing, taking
from ..rules.bench import Bench
from ..rules.lease import Lease, Run
from ..undo import Undo
from . import strangers
from .calls import Call
from .chores import variables
from .jobs import STOP_SECONDS

if TYPE_CHECKING:
    from ..protocol import replies

EVICTION_ROUNDS = 3  # An opener may have forked meanwhile.


class _InUse(BenchleaseError):
    def __init__(self, call: Call, lease: Lease, found: list[openers.Opener]) -> None:
        summary = strangers.summed_up(found)
        error = taking.in_use(call.bench, call.caller, summary, f"{lease.names} can't be leased: {summary.text}")
        super().__init__(error.code, error.msg, error.hint)
        self.by_target = strangers.by_target(call.bench, lease.targets, found) or dict.fromkeys(lease.targets, summary)


def take_news(call: Call, lease: Lease) -> Sequence[str]:
    """What the holder has yet to be told, which counts as told from now on."""
    if not lease.news or lease.uid != call.caller.uid:
        return []
    with call.keeper.change() as bench:
        bench.update(lease, news=[])
    return lease.news


def _cgroup_parent(lease: Lease) -> str:
    """As the engines want it. Empty if the lease has no slice for containers."""
    for directory in (run.cgroup for run in lease.runs if run.is_slice):
        is_by_name = engine_settings.takes_slices()
        return os.path.basename(directory) if is_by_name else directory.removeprefix(cgroup.mount_point())
    return ""


def receipt(call: Call, lease: Lease, evicted: Sequence[str] = (), news: Sequence[str] = ()) -> replies.Receipt:
    bench, names = call.bench, call.bench.targets_of(lease)
    with_gpus = (other for other in bench.holders() if other.gpus and other.is_open_to(call.caller.uid))
    enclosing = [name for other in with_gpus if call.runs_in(other) for name in other.targets]
    return {
        **bench.mode.report(),  # type: ignore[typeddict-item]  # It lacks only optional keys.
        "lease": reports.of_lease(bench, lease),
        "absent": [thing for name in names for thing in bench.hardware.absent(name)],
        "env": {**variables(bench, names, enclosing), "BENCHLEASE_CGROUP_PARENT": _cgroup_parent(lease)},
        "evicted": list(evicted),
        "notices": [*news, *notices.deadline(bench, lease)],
    }


def _turn(call: Call, lease: Lease) -> replies.Turn:
    permissions.require_member(call.caller, lease)
    hardware = call.bench.hardware
    has_neighbours = any(map(hardware.selectors, lease.targets)) and hardware.other_ports(lease.targets)
    return {"lease": lease.id, "hides_cables": bool(has_neighbours) and not call.keeper.places.is_own}


async def candidates(call: Call, wish: requests.Wish[object]) -> list[str]:
    """Where a tag leaves a choice, the queue is told which targets some stranger has open."""
    names = taking.candidates(call.bench, call.caller, wish)
    if wish.wait:  # From inside a lease, waiting for that lease would never end.
        own = [x for x in call.bench.in_the_way_of(names) if x.is_open_to(call.caller.uid) and call.runs_in(x)]
        others = set(names).difference(*map(call.bench.targets_of, own))
        wish.wait = not own or (bool(wish.tag) and len(others) >= wish.count)
    if not (wish.tag and len(names) > wish.count):
        return names
    await strangers.look_for(call.bench, names, call.openers)
    return taking.candidates(call.bench, call.caller, wish)


async def wait_for_turn(call: Call, wish: requests.Wish[replies.Turn]) -> replies.Turn:
    if not (lease := taking.pending(call.bench, call.caller)):
        names = await candidates(call, wish)
        with call.keeper.change() as bench:
            lease = taking.ask(bench, call.caller, wish, names)
    await until_served(call, lease)
    return _turn(call, call.standing(lease.id))


async def until_served(call: Call, lease: Lease) -> None:
    if call.standing(lease.id).wants:
        await call.waiters.wait(lease.id, call.tell)
        call.keeper.prepare_for_a_move()


async def run(call: Call, wish: requests.Run) -> replies.Turn:
    call.keeper.prepare_for_a_move()
    if not wish.tag and (wish.token or not wish.targets):
        ending = call.keeper.ledger.ending_of(token=wish.token)
        if lease := taking.lease_to_enter(call.bench, wish.token, wish.targets, ending):
            return _turn(call, lease)
    return await wait_for_turn(call, wish)


async def enter(call: Call, request: requests.Enter) -> replies.Turn:
    return _turn(call, call.standing(request.lease))


async def join(call: Call, request: requests.Join) -> replies.Turn:
    return _turn(call, sharing.lease_to_join(call.bench, call.caller, request.targets))


async def occupy(call: Call, request: requests.Occupy) -> replies.Receipt:
    return await claim(call, requests.Claim(lease=request.lease, pid=procfs.pid_of(call.caller.process)))


async def claim(call: Call, request: requests.Claim) -> replies.Receipt:
    lease = call.standing(request.lease)
    is_its_turn = lease.client == call.caller.process
    if is_its_turn and lease.wants:  # The last keeper took the turn back, and the client never heard.
        raise BenchleaseError("device_in_use", f"{lease.names} can't be leased yet", "Ask again.")
    evicted = await (hand_over if is_its_turn else _let_in)(call, lease, request)
    lease = call.standing(lease.id)
    return receipt(call, lease, evicted, [] if request.join else take_news(call, lease))


async def hand_over(call: Call, lease: Lease, request: requests.Claim) -> list[str]:
    """Make a preparing lease a held one, or queue it again, or end it. Returns who was evicted."""

    def refuse(reason: str) -> None:
        with call.keeper.change() as bench:
            if lease.id in bench.leases:  # A container that its sandbox was to replace runs on.
                bench.end(bench.update(lease, sandbox=None), "refused", detail=reason)

    call.bench.claimed.add(lease.id)
    try:
        return await _let_in(call, lease, request)
    except Exception as error:
        if isinstance(error, _InUse) and lease.terms.may_wait:
            with call.keeper.change() as bench:
                taking.wait_for_strangers(bench, call.standing(lease.id), error.by_target)
            raise
        if lease.terms.pool and not lease.sandbox and taking.pending(call.bench, call.caller, but=lease):
            raise  # A hook has failed, and the request has gone on to another target.
        reason = BenchleaseError.of(error).msg
        try:
            with Undo(lambda: refuse(reason)):
                raise
        finally:
            await call.until_gone(lease.id)
    finally:
        call.bench.claimed.discard(lease.id)


async def _let_in(call: Call, lease: Lease, request: requests.Claim) -> list[str]:
    """Move the client's child into a lease. Meanwhile, for a new lease, look for strangers that have a device open."""
    taking.require_claimable(call.bench, call.caller, lease)
    call.raise_if_faulty(lease)
    if call.keeper.places.is_own and not call.keeper.locks.has(lease.targets):
        raise BenchleaseError("busy", f"another user was faster to lock {lease.names}", "Try again.")
    command = _child_of_caller(call, request.pid) if request.pid else None
    evicted_first = await _prepare(call, lease, command, request.evict) if lease.client else []
    lease = call.standing(lease.id)
    run, evicted = await asyncio.gather(
        _new_run(call, lease, command, request),
        _clear_devices(call, lease, command, request.evict),
        return_exceptions=True,
    )
    try:
        lease = call.standing(lease.id)
        if isinstance(run, BaseException):
            raise run
        if isinstance(evicted, BaseException):
            raise evicted
        permissions.require_member(call.caller, lease)  # It may have been unshared meanwhile.
        with call.keeper.change() as bench:
            taking.let_in(bench, call.caller, lease, run)
    except Exception:
        if isinstance(run, Run) and run.cgroup_id:
            await call.in_thread(cgroup.destroy, run.cgroup, STOP_SECONDS)
        raise
    permissions.require_guard(bench)
    call.raise_if_faulty(lease)
    return [*evicted_first, *evicted]


async def _prepare(call: Call, lease: Lease, command: str | None, evict: bool) -> list[str]:
    """Run `before_lease`, but not under a stranger's hands. Returns who was evicted."""
    evicted = []
    if chores.needs_preparing(call.bench, lease):
        evicted = await _clear_devices(call, lease, command, evict)
        with call.keeper.change() as bench:
            chores.prepare(bench, call.standing(lease.id))
    await call.follow(lease.id, lambda now: now.is_over or not now.chores)
    for chore in call.standing(lease.id).chores[:1]:
        call.raise_if_faulty(lease)
        message = f"{lease.names} isn't ready: the keeper still waits until {reports.chore_summary(chore)}"
        raise BenchleaseError("busy", message, "Something is probably stuck in a driver.")
    return evicted


async def _new_run(call: Call, lease: Lease, command: str | None, request: requests.Claim) -> Run | None:
    """None if there is no command, or if a keeper let it in just before it was restarted."""
    if not command or any(run.command == command for run in lease.runs):
        return None
    bench, keeper = call.bench, call.keeper
    taking.require_room_for_a_run(bench, lease)
    run = cgroups.run_without_cgroup(bench, lease.id, call.caller.process, command)
    is_joined = not lease.client and (request.join or lease.uid != call.caller.uid)
    run = replace(run, user=call.caller.name, name=request.name, is_joined=is_joined)
    if keeper.places.is_own or not cgroup.find_mount_point():
        return run
    return await call.in_thread(cgroups.enter, run, bench.mode.variant, cgroups.of_leases(bench), keeper.abandoned)


def _child_of_caller(call: Call, pid: int) -> str:
    """The identity of the client's process or of one that it has started, if that is wholly its user's."""
    try:
        process, is_child = procfs.identity(pid), procfs.pid_of(call.caller.process) in (pid, procfs.parent(pid))
        if process and is_child and set(procfs.uids(pid)) == {call.caller.uid} and procfs.is_alive(call.caller.process):
            return process
    except (FileNotFoundError, ProcessLookupError):
        pass
    message = f"process {pid} isn't a child of the process of {call.caller.name} that asks"
    raise BenchleaseError("not_allowed", message, "Enter a lease with: benchlease run")


async def _clear_devices(call: Call, lease: Lease, command: str | None, evict: bool) -> list[str]:
    """The targets are guarded already, so no open falls between the guard and this search. Returns who was evicted."""
    own = (call.caller.process, command)  # The shell may have redirected these to the device.
    evicted: list[str] = []
    for rounds_left in range(EVICTION_ROUNDS, -1, -1) if not lease.is_used else ():
        found = strangers.without_hooks(call.bench, await call.openers(lease.targets))
        found = [opener for opener in found if opener.process not in own]
        if not (found := [opener for opener in found if not (lease.sandbox and opener.is_in(lease.sandbox.slice))]):
            break
        call.standing(lease.id)
        if not (evict and taking.may_evict(call.bench, call.caller, strangers.summed_up(found)) and rounds_left):
            raise _InUse(call, lease, found)
        with call.keeper.change() as bench:
            bench.record("evicted", lease.targets, lease.user, reports.listed(found), lease)
        await call.in_thread(openers.evict, found, bench.hardware.cables(lease.targets))
        evicted += map(str, found)
        await call.keeper.rescan(is_patient=True)  # A tty that was held comes back under another number.
    return evicted


def cables_to_hide(bench: Bench, uid: int, pid: int, lease_id: int) -> list[str]:
    """For the helper: each cable's port, after a - to hide it or a + to show it. Enclosing leases' cables show too."""
    if not (lease := bench.leases.get(lease_id)) or not lease.is_open_to(uid) or lease.wants:
        raise PermissionError("the lease has ended, or isn't yours")
    home = cgroup.directory_of(pid)
    enclosing = [x for x in bench.holders() if any(cgroup.is_within(home, outer) for outer in x.own_cgroups())]
    names = [name for one in (lease, *enclosing) for name in bench.targets_of(one)]
    shown = [f"+{cable.usb['port']}" for cable in bench.hardware.cables(names)]
    return [*(f"-{port}" for port in bench.hardware.other_ports(names)), *shown]
