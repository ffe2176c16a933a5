"""Asking for targets: at once, after a wait, or over someone's head."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import durations
from ..config.stored import configured
from ..config.values import comparable
from ..errors import BenchleaseError
from ..protocol import limits, requests
from . import fairness, holding, permissions, queue, reports
from .bench import Bench, Strangers
from .lease import Event, Lease, Run, Sandbox, State, Terms
from .permissions import Caller

DEFAULT_TTL = 3600


def candidates(bench: Bench, caller: Caller, wish: requests.Wish[Any]) -> list[str]:
    """The targets that could meet a wish. The queue chooses among them."""
    if not wish.tag:
        return configured(bench.config, wish.targets)
    wanted = {comparable(tag.strip()) for tag in wish.tag.split(",") if tag.strip()} or {wish.tag}
    tags = {name: set(map(comparable, target["tags"])) for name, target in bench.config["targets"].items()}
    tagged = [name for name in tags if wanted <= tags[name]]
    if len(tagged) < wish.count:
        known = ", ".join(sorted({tag for listed in tags.values() for tag in listed})) or "none"
        message = f"this bench has {len(tagged) or 'no'} targets with {_tags(wish)}, and {wish.count} were asked for"
        raise BenchleaseError("unknown_target", message, f"Its tags are: {known}.")
    usable = [name for name in tagged if not permissions.objection(bench, caller, name)]
    if len(usable) < wish.count:
        permissions.require_usable(bench, caller, tagged)
    return usable


def _tags(wish: requests.Wish[Any]) -> str:
    return f"the tags {wish.tag}" if "," in wish.tag else f"the tag {wish.tag}"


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
        terms=Terms(list(names) if wish.tag else [], list(getattr(wish, "prefer", ())), wish.wait, wish.evict),
    )
    fairness.require_within_reach(bench, lease)
    if not isinstance(wish, requests.Acquire):
        return lease
    limits_of_each = [bench.max_duration_of([name]) for name in names]
    if wish.ttl > (limit := max(limits_of_each) if wish.tag else min(limits_of_each)):
        message = f"a lease on {lease.names} lasts at most {durations.as_text(limit)}"
        raise BenchleaseError("invalid_request", message, "Ask for a shorter --ttl.")
    if not re.fullmatch("[0-9a-f]{32}", wish.token) or any(x.token == wish.token for x in bench.leases.values()):
        raise requests.invalid("a new lease needs a new token of 32 hexadecimal digits")
    return replace(lease, token=wish.token, ttl=wish.ttl or DEFAULT_TTL)


def may_evict(bench: Bench, caller: Caller, strangers: Strangers) -> bool:
    return permissions.is_admin(bench, caller) or strangers.uids == {caller.uid}


def in_use(bench: Bench, caller: Caller, strangers: Strangers, message: str) -> BenchleaseError:
    if strangers.exemptions:
        remedy = f"If it only watches, an admin can exempt it: {'; '.join(strangers.exemptions)}"
    elif strangers.has_system_service:
        remedy = "A system service opens it again and again, unless an admin gives the target `require_lease: true`."
    elif may_evict(bench, caller, strangers):
        remedy = "End that process, or add --evict or --wait."
    else:
        remedy = "Add --wait, or ask its user to end it, or an admin to --evict it."
    return BenchleaseError("device_in_use", message, f"The guard stops only new opens. {remedy}")


def wait_for_strangers(bench: Bench, lease: Lease, found: dict[str, Strangers]) -> None:
    """Put a lease back in its place in the queue, until the strangers at these targets have gone."""
    bench.strangers.update(found)
    bench.requeue(bench.update(lease, terms=replace(lease.terms, evicts=False)))
    bench.record("queued", lease.targets, lease.user, next(iter(found.values())).text, lease)


def _consider(
    bench: Bench, caller: Caller, wish: requests.Wish[Any], lease: Lease, may_wait: bool
) -> tuple[bool, list[Lease]]:
    """Whether a new lease must wait, and whom it displaces. Raises if it must wait and may not."""
    displaced = bench.in_the_way_of(lease.targets) if wish.preempt else []
    others = [other for other in bench.leases.values() if not displaced or other not in displaced]
    obstacle = queue.obstacles(bench, [*others, lease]).get(lease.id)
    if obstacle and (displaced or not may_wait):
        few = "no target" if wish.count == 1 else f"fewer than {wish.count} targets"
        message = f"{few} with {_tags(wish)} can be had: " * bool(wish.tag) + obstacle.text
        if obstacle.strangers:
            raise in_use(bench, caller, obstacle.strangers, message)
        hint = queue.way_in(lease, obstacle) or "Add --wait to queue for it. See: benchlease status"
        raise BenchleaseError("busy", message, hint)
    return bool(obstacle), displaced


def consider(bench: Bench, caller: Caller, wish: requests.Wish[Any]) -> None:
    _consider(bench, caller, wish, _draft(bench, caller, wish, candidates(bench, caller, wish)), may_wait=False)


def ask(
    bench: Bench, caller: Caller, wish: requests.Wish[Any], names: Sequence[str], sandbox: Sandbox | None = None
) -> Lease:
    """Put a request for some of `names` in the queue, which grants it as soon as it can."""
    lease = replace(_draft(bench, caller, wish, names), sandbox=sandbox)
    must_wait, displaced = _consider(bench, caller, wish, lease, wish.wait)
    if must_wait:
        if sum(other.uid == lease.uid for other in queue.in_turn(bench.leases.values())) >= limits.MAX_WAITING:
            message = f"{lease.user} has {limits.MAX_WAITING} requests waiting"
            raise BenchleaseError("queue_full", message, "Let some end first.")
        bench.record("queued", lease.targets, lease.user, of=lease)
    if displaced:
        holding.preempt(bench, caller, displaced, wish.purpose, wish.now)
    bench.enqueue(lease)
    return lease


def pending(bench: Bench, caller: Caller, but: Lease | None = None) -> Lease | None:
    """The request that the caller's process has made already. A client that reconnects so keeps its place."""
    own = (x for x in bench.leases.values() if x.client == caller.process and not x.is_over)
    return next((lease for lease in own if not but or lease.id != but.id), None)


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
        was_given_back = ending.event == "released" and ending.actor == ending.user and not ending.detail
        if was_given_back or names.isdisjoint(map(str.lower, ending.targets)):
            return None
    lease = lease_of_token(bench, token, ending)
    return lease if names <= set(map(str.lower, lease.targets)) else None


def require_claimable(bench: Bench, caller: Caller, lease: Lease) -> None:
    """A turn is for the process that waited. A lease that is held takes any command of its holder and guests."""
    permissions.require_member(caller, lease)
    is_its_own = lease.client == caller.process if lease.client else not lease.sandbox
    if lease.state is State.QUEUED or not is_its_own:
        raise BenchleaseError("not_allowed", f"lease {lease.id} isn't this process's to enter", "Use: benchlease run")
    permissions.require_guard(bench)
    if (lease.client and not lease.is_used) or lease.uid != caller.uid:
        permissions.require_usable(bench, caller, lease.targets)  # The bench may have changed during the wait.


def require_room_for_a_run(bench: Bench, lease: Lease) -> None:
    if (count := sum(run.is_command for run in lease.runs)) >= limits.MAX_RUNS_IN_A_LEASE:
        raise BenchleaseError("busy", f"{count} commands run in this lease already", "Let some end first.")
    if sum(x.is_command for other in bench.holders() if other.uid == lease.uid for x in other.runs) >= limits.MAX_RUNS:
        raise BenchleaseError("busy", f"{limits.MAX_RUNS} commands of yours run in leases", "Let some end first.")


def let_in(bench: Bench, caller: Caller, lease: Lease, run: Run | None) -> None:
    """Add a command to a lease, and hand the lease to its holder if it is preparing."""
    if run:
        require_room_for_a_run(bench, lease)
    elif lease.client and not (lease.token or lease.sandbox):
        # A `run` from another machine has no command here yet, so its lease lasts as long as the process that asked.
        run = Run(0, f"client of {lease.id}", bench.clock.boot, caller.process, caller.process, caller.name)
    if run:
        bench.update(lease, runs=(*lease.runs, run))
    if run and run.is_joined:
        bench.record("joined", lease.targets, caller.name, of=lease)
        bench.tell_holder(lease, f"{caller.name} has joined the lease on {lease.names}")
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
