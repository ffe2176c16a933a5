"""Asking for targets: at once, after a wait, or over someone's head."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from .. import durations
from ..config.stored import configured
from ..errors import BenchleaseError
from ..protocol import limits, requests
from . import permissions, queue, reports
from .bench import Bench
from .lease import Event, Lease, Run, Sandbox, State
from .permissions import Caller
from .targets import Node

DEFAULT_TTL = 3600


def _comparable(tag: str) -> str:
    """The same in any letter case, and however its accents are encoded."""
    return normalize("NFC", tag).lower()


def candidates(bench: Bench, caller: Caller, wish: requests.Wish[Any], open_nodes: Collection[Node] = ()) -> list[str]:
    """The targets that would meet a wish, best first. `open_nodes` are those that some process has open."""
    if not wish.tag:
        return configured(bench.config, wish.targets)
    tags = {name: list(map(_comparable, target["tags"])) for name, target in bench.config["targets"].items()}
    tagged = [name for name in tags if _comparable(wish.tag) in tags[name]]
    if len(tagged) < wish.count:
        known = ", ".join(sorted({tag for listed in tags.values() for tag in listed})) or "none"
        message = (
            f"this bench has {len(tagged) or 'no'} targets with the tag {wish.tag}, and {wish.count} were asked for"
        )
        raise BenchleaseError("unknown_target", message, f"Its tags are: {known}.")
    usable = [name for name in tagged if not permissions.objection(bench, caller, name)]
    if len(usable) < wish.count:
        permissions.require_usable(bench, caller, tagged)
    # A board that is unplugged is handed out only if there aren't enough others, busy or not.
    hardware = bench.hardware
    present = [name for name in usable if not hardware.absent(name)]
    names = present if len(present) >= wish.count else usable
    return sorted(names, key=lambda x: (bool(hardware.absent(x)), any(n in open_nodes for n in hardware.guarded(x))))


def _draft(bench: Bench, caller: Caller, wish: requests.Wish[Any], names: Sequence[str]) -> Lease:
    """The lease that a wish would put in the queue."""
    permissions.require_usable(bench, caller, names)
    permissions.require_guard(bench)
    if wish.priority > 0 or wish.preempt:
        permissions.require_admin(bench, caller, "preempt" if wish.preempt else "ask with a priority above 0")
    lease = Lease(
        id=bench.last_id + 1,
        state=State.QUEUED,
        targets=tuple(names),
        wants=wish.count if wish.tag else len(names),
        uid=caller.uid,
        user=caller.name,
        label=wish.label,
        purpose=wish.purpose,
        priority=limits.MAX_PRIORITY + 1 if wish.preempt else wish.priority,
        client=caller.process,
        boot=bench.clock.boot,
        started=bench.clock.now,
        clock={bench.clock.boot: bench.clock.boot_time},
    )
    if not isinstance(wish, requests.Acquire):
        return lease
    if (limit := bench.config["max_duration"]) and wish.ttl > limit:
        message = f"this bench's leases last at most {durations.as_text(limit)}"
        raise BenchleaseError("invalid_request", message, "Ask for a shorter --ttl.")
    if not re.fullmatch("[0-9a-f]{32}", wish.token) or any(x.token == wish.token for x in bench.leases.values()):
        raise requests.invalid("a new lease needs a new token of 32 hexadecimal digits")
    return replace(lease, token=wish.token, ttl=wish.ttl or DEFAULT_TTL)


def _consider(bench: Bench, wish: requests.Wish[Any], lease: Lease, may_wait: bool) -> tuple[bool, list[Lease]]:
    """Whether a new lease must wait, and whom it displaces. Raises if it must wait and may not."""
    displaced = bench.in_the_way_of(lease.targets) if wish.preempt else []
    others = [other for other in bench.leases.values() if not displaced or other not in displaced]
    obstacle = queue.obstacles(bench, [*others, lease]).get(lease.id)
    if obstacle and (displaced or not may_wait):
        few = "no target" if wish.count == 1 else f"fewer than {wish.count} targets"
        message = f"{few} with the tag {wish.tag} can be had: " * bool(wish.tag) + obstacle.text
        raise BenchleaseError("busy", message, "Add --wait to queue for it. See: benchlease status")
    return bool(obstacle), displaced


def consider(bench: Bench, caller: Caller, wish: requests.Wish[Any]) -> None:
    _consider(bench, wish, _draft(bench, caller, wish, candidates(bench, caller, wish)), may_wait=False)


def ask(
    bench: Bench, caller: Caller, wish: requests.Wish[Any], names: Sequence[str], sandbox: Sandbox | None = None
) -> Lease:
    """Put a request for some of `names` in the queue, which grants it as soon as it can."""
    lease = replace(_draft(bench, caller, wish, names), sandbox=sandbox)
    must_wait, displaced = _consider(bench, wish, lease, wish.wait)
    if must_wait:
        if sum(other.uid == lease.uid for other in queue.in_turn(bench.leases.values())) >= limits.MAX_WAITING:
            message = f"{lease.user} has {limits.MAX_WAITING} requests waiting"
            raise BenchleaseError("queue_full", message, "Let some end first.")
        bench.record("queued", lease.targets, lease.user, of=lease)
    for other in displaced:
        bench.end(other, "preempted", caller.name, wish.purpose)
    bench.enqueue(lease)
    return lease


def pending(bench: Bench, caller: Caller) -> Lease | None:
    """The request that the caller's process has made already. A client that reconnects so keeps its place."""
    return next((x for x in bench.leases.values() if x.client == caller.process and not x.is_over), None)


def lease_of_token(bench: Bench, token: str, ending: Event | None) -> Lease:
    """`ending` is the history's last entry for the token."""
    for lease in bench.holders():
        if lease.token == token and lease.state is State.HELD:
            return lease
    raise reports.invalid_token(ending)


def lease_to_enter(bench: Bench, token: str, targets: Sequence[str], ending: Event | None) -> Lease | None:
    """The token's lease, or None where `run TARGET` is to take a new one.

    Raises if the token is wrong, or its holder has lost these targets: someone else may have used them since.
    """
    names = set(map(str.lower, targets))
    if names and ending:
        was_given_back = ending.event == "released" and ending.actor == ending.user
        if was_given_back or names.isdisjoint(map(str.lower, ending.targets)):
            return None
    lease = lease_of_token(bench, token, ending)
    return lease if names <= set(map(str.lower, lease.targets)) else None


def require_claimable(bench: Bench, caller: Caller, lease: Lease) -> None:
    """A turn is for the process that waited. A lease that is held takes any command of its holder."""
    permissions.require_holder(caller, lease)
    is_its_own = lease.client == caller.process if lease.client else not lease.sandbox
    if lease.state is State.QUEUED or not is_its_own:
        raise BenchleaseError("not_allowed", f"lease {lease.id} isn't this process's to enter", "Use: benchlease run")
    permissions.require_guard(bench)
    if lease.client:
        permissions.require_usable(bench, caller, lease.targets)  # The bench may have changed during the wait.


def require_room_for_a_run(bench: Bench, lease: Lease) -> None:
    if len(lease.runs) >= limits.MAX_RUNS_IN_A_LEASE:
        raise BenchleaseError("busy", f"{len(lease.runs)} commands run in this lease already", "Let some end first.")
    if sum(len(other.runs) for other in bench.holders() if other.uid == lease.uid) >= limits.MAX_RUNS:
        raise BenchleaseError("busy", f"{limits.MAX_RUNS} commands of yours run in leases", "Let some end first.")


def let_in(bench: Bench, caller: Caller, lease: Lease, run: Run | None) -> None:
    """Add a command to a lease, and hand the lease to its holder if it is preparing."""
    if run:
        require_room_for_a_run(bench, lease)
    elif not (lease.token or lease.sandbox or lease.runs):
        # A `run` from another machine has no command here yet, so its lease lasts as long as the process that asked.
        run = Run(0, f"client of {lease.id}", bench.clock.boot, caller.process, caller.process)
    if run:
        bench.update(lease, runs=(*lease.runs, run))
    if lease.state is State.PREPARING:
        bench.hold(lease)


def bypass(bench: Bench, caller: Caller, wish: requests.Bypass) -> list[str]:
    """Log a command without a lease, and return its targets. It is admitted to nothing, so the guard is as it was."""
    names = configured(bench.config, wish.targets)
    holders = [reports.summary(bench, lease) for lease in bench.in_the_way_of(names) if lease.uid != caller.uid]
    holders += [reports.lock_summary(lock) for name, lock in bench.locks.items() if name in names]
    if holders:
        hint = "BENCHLEASE_NO_LEASE doesn't get past someone else's lease."
        raise BenchleaseError("busy", f"{', '.join(names)} is held by {holders[0]}", hint)
    bench.record("bypassed", names, caller.name, wish.purpose)
    return names
