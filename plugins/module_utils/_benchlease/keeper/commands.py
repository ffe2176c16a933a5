"""Requests about one command in a lease: following it while it runs, stopping it, and seeing it off."""

from __future__ import annotations

import os

from ..durations import as_text
from ..guard import cgroups
from ..protocol import requests
from ..rules import deadlines, holding, notices, reports, taking
from ..rules.lease import Lease, Run
from .calls import Call
from .handover import take_news

PACE_SECONDS = 1  # However busy the queue is, a watcher looks at it no more often.
LONGEST_SLEEP = 86400


def _running(call: Call, lease_id: int) -> tuple[Lease, Run] | None:
    """The command that the caller stands in for, while it runs."""
    lease = call.bench.leases.get(lease_id)
    for run in lease.runs if lease else ():
        if lease and run.runner == call.caller.process and deadlines.in_foreground(call.bench, run):
            return lease, run
    return None


def _has_news(lease: Lease, run: Run) -> bool:
    return bool(lease.news) and not run.is_joined


async def _until_something_happens(call: Call, before: Lease, seconds: float) -> None:
    last_id, config, activity = call.bench.last_id, call.bench.config, call.bench.activity.get(before.id)

    def is_urgent() -> bool:
        running = _running(call, before.id)
        return not running or running[0].is_over or running[1].is_stopping or _has_news(*running)

    def has_changed() -> bool:
        bench = call.bench
        is_the_same = bench.config is config and bench.leases.get(before.id) is before and bench.last_id == last_id
        return not is_the_same or bench.activity.get(before.id) != activity or is_urgent()

    await call.keeper.until(is_urgent, min(seconds, PACE_SECONDS))
    if seconds > PACE_SECONDS:
        longest = min(seconds - PACE_SECONDS, LONGEST_SLEEP)
        await call.keeper.until(has_changed, longest)


async def watch(call: Call, request: requests.Watch) -> None:
    told = notices.Told()
    call.tell("")  # So that the client waits for as long as it takes.
    while running := _running(call, request.lease):
        (lease, run), bench = running, call.keeper.current()
        if lease.is_over or run.is_stopping:
            if ending := call.keeper.ledger.ending_of(lease.id):
                call.tell(reports.ending_summary(ending))
            elif not lease.is_open_to(call.caller.uid):
                call.tell(f"the lease on {lease.names} is no longer shared with you")
            if left := deadlines.grace_left(bench, lease, run.signalled):
                call.tell(f"your command gets SIGTERM, and has {as_text(left)} to stop")
            return
        for line in (*told.due(bench, lease), *(take_news(call, lease) if _has_news(lease, run) else ())):
            call.tell(line)
        await _until_something_happens(call, lease, told.seconds_to_next(bench, lease))


async def stop(call: Call, request: requests.Stop) -> bool:
    with call.keeper.change() as bench:
        lease = bench.leases.get(request.lease)
        runs = [run for run in lease.runs if (run.user, run.name) == (call.caller.name, request.name)] if lease else []
        if lease and request.name:
            bench.update_runs(lease, runs, is_stopping=True)
    return bool(runs)


async def finish(call: Call, request: requests.Finish) -> str:
    if request.lease in call.bench.leases:
        call.keeper.reconcile()  # The command's end may not have reached the loop yet.
    # Where an enclosing command of the same lease is being stopped, the end would wait for the caller.
    if (lease := call.bench.leases.get(request.lease)) and lease.is_over and not call.runs_in(lease):
        await call.until_gone(lease.id)
    if not (ending := call.keeper.ledger.ending_of(request.lease)):
        return ""
    was_its_own = ending.event == "finished" and not request.join
    lines = [] if was_its_own else [reports.ending_summary(ending)]
    stopped = call.keeper.ledger.events_after_ending(request.lease)
    return "\n".join([*lines, *(f"stopped what was left in the background: {event.detail}" for event in stopped)])


async def leave(call: Call, request: requests.Leave) -> None:
    process = call.caller.process
    lease = call.bench.leases.get(request.lease)
    own = [run for run in lease.runs if run.is_its_own_runner and run.runner == process] if lease else []
    for run in own:
        await call.in_thread(cgroups.leave, run)
    with call.keeper.change() as bench:
        if own and (lease := bench.leases.get(request.lease)):
            holding.leave(bench, lease, own)
        if not own and (waiting := taking.pending(bench, call.caller)):
            bench.end(waiting, "left", detail="it stopped waiting")
    if own and lease and call.bench.leases.get(lease.id, lease).is_over:
        await call.until_gone(lease.id)


async def tell_ending(call: Call, request: requests.Ending) -> str:
    found = call.keeper.ledger.ending_of(request.lease)
    return reports.ending_summary(found) if found else ""


async def nodes(call: Call, request: requests.Nodes) -> list[list[int]]:
    lease = call.bench.leases.get(request.lease)
    found = (
        node for name in (call.bench.targets_of(lease) if lease else ()) for node in call.bench.hardware.searched(name)
    )
    return [[int(is_block), os.makedev(major, minor)] for is_block, major, minor in found]
