"""Asking for targets: at once, after a wait, or over someone's head."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..kernel import procfs
from . import bells, durations, queue, report
from .handover import enter, hand_over
from .selection import candidates, refuse_unusable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from .desk import Desk
    from .ledger import Lease

    class Wish(TypedDict):
        targets: list[str]
        tag: str
        count: int
        label: str
        purpose: str
        priority: int
        wait: bool
        evict: bool
        preempt: bool
        defer: bool  # Say when its turn has come, but hand nothing over: it waits on other benches too.
        pid: int


DEFAULT_TTL = 3600
TOKEN_DIGITS = 32
MAX_PRIORITY = 100
MAX_WAITING = 64  # For each user, since each has a keeper.
# How often a waiting client asks unprompted. Nobody rings if a helper is killed, or another user's flock comes free.
POLL_SECONDS, OWN_POLL_SECONDS = queue.CLAIM_SECONDS / 2, 0.5


def run(desk: Desk, wish: Wish, token: str) -> dict[str, object]:
    """Put the client into the token's lease if that has the targets, or else into a new one."""
    if wish["tag"] or (wish["targets"] and not token):
        return take(desk, wish)
    lease = _lease_to_enter(desk, token, wish["targets"])
    return enter(desk, lease, desk.caller.own_ancestor(wish["pid"])) if lease else take(desk, wish)


def _lease_to_enter(desk: Desk, token: str, targets: list[str]) -> Lease | None:
    """The token's lease, or None where `run TARGET` is to take a new one.

    Raises if the token is wrong, or its holder has lost these targets: someone else may have used them since.
    """
    if not targets:
        return desk.lease_of(token)
    names = set(map(str.lower, targets))
    if ending := desk.ledger.ending_of(token=token):
        was_given_back = ending["event"] == "released" and ending["actor"] == ending["user"]
        if was_given_back or names.isdisjoint(ending["targets"].lower().split()):
            return None
    lease = desk.lease_of(token)
    return lease if names <= set(map(str.lower, lease.targets)) else None


def look_up(desk: Desk, token: str, targets: list[str]) -> dict[str, object]:
    """The same for a command on another machine, which may ask several benches."""
    if not (desk.ledger.ending_of(token=token) or any(lease.token == token for lease in desk.state.held)):
        return {"is_known": False, "receipt": None}
    if lease := _lease_to_enter(desk, token, targets):
        desk.refuse_unless_owner(lease, admins_too=False)
    return {"is_known": True, "receipt": lease and desk.receipt(lease)}


def enter_by_id(desk: Desk, lease_id: int, pid: int) -> dict[str, object]:
    """For a command on another machine, whose agent has taken the lease or shown its token."""
    lease = _standing(desk, lease_id)
    if lease.client or lease.sandbox:
        raise BenchleaseError("not_allowed", f"no command can enter lease {lease_id}", "Use: benchlease run")
    return enter(desk, lease, desk.caller.own_ancestor(pid))


def acquire(desk: Desk, wish: Wish, ttl: int, token: str) -> dict[str, object]:
    limit = desk.config["max_duration"]
    if limit and ttl > limit:
        message = f"this bench's leases last at most {durations.as_text(limit)}"
        raise BenchleaseError("invalid_request", message, "Ask for a shorter --ttl.")
    is_fresh = len(token) == TOKEN_DIGITS and token.isalnum() and all(token != x.token for x in desk.state.leases)
    return take(desk, wish, ttl=ttl or DEFAULT_TTL, token=token if is_fresh else os.urandom(TOKEN_DIGITS // 2).hex())


def _standing(desk: Desk, lease_id: int) -> Lease:
    lease = desk.state.lease(lease_id)
    if not lease or lease.ending:
        ending = desk.ledger.ending_of(lease_id)
        message = report.ending_summary(ending) if ending else f"request {lease_id} isn't in the queue"
        raise BenchleaseError("request_ended", message, "Ask again.")
    return lease


def claim(desk: Desk, lease_id: int, pid: int, evict: bool, defer: bool) -> dict[str, object]:
    """For a client that waits: its lease if its turn has come, or else whom it waits for."""
    lease, client = _standing(desk, lease_id), desk.caller.own_ancestor(pid)
    if lease.client != client:
        raise BenchleaseError("not_allowed", f"request {lease_id} is another process's", "Make a request of your own.")
    if defer and not lease.wants:
        return {"turn": lease.id}
    if not lease.wants:
        refuse_unusable(desk, lease.targets)  # The bench may have changed during the wait.
        return hand_over(desk, lease, evict)
    places = desk.ledger.places
    poll = OWN_POLL_SECONDS if places.is_own else POLL_SECONDS
    bell = {"id": lease.id, "bell": bells.path_of(places, lease.id), "poll": poll}
    return {"waiting": {**bell, **vars(desk.state.obstacles[lease.id])}}


def bypass(desk: Desk, wish: Wish) -> dict[str, object]:
    """For BENCHLEASE_NO_LEASE. It admits nobody to anything, so the guard is as it was."""
    names = desk.configured(wish["targets"])
    if not names:
        raise BenchleaseError("usage", "BENCHLEASE_NO_LEASE needs the targets by name", "Name them, or unset it.")
    summaries = [report.summary(x) for x in desk.leases_in_the_way_of(names) if x.uid != desk.caller.uid]
    summaries += [report.lock_summary(holder) for name, holder in desk.state.foreign_locks.items() if name in names]
    if summaries:
        hint = "BENCHLEASE_NO_LEASE doesn't get past someone else's lease."
        raise BenchleaseError("busy", f"{', '.join(names)} is held by {summaries[0]}", hint)
    desk.ledger.record("bypassed", names, desk.caller.name, wish["purpose"])
    desk.ledger.commit()
    return {"env": desk.state.hardware.variables(names)}


def leave(desk: Desk, pid: int) -> dict[str, object]:
    """End a client's requests, and the leases that last only as long as it does."""
    client = desk.caller.own_ancestor(pid)
    for lease in desk.state.leases:
        if lease.client == client:
            desk.ledger.end(lease, "left", detail="it stopped waiting")
        elif not lease.token and any(run.command == client for run in lease.runs):
            desk.ledger.end(lease, "finished")
    desk.reconcile()
    return {}


def consider(desk: Desk, wish: Wish) -> dict[str, object]:
    """Refuses as `take` would without a wait. Nothing is committed."""
    outcome = _plan(desk, wish, _request(desk, wish))[0]
    if isinstance(outcome, queue.Obstacle):
        raise outcome.error()
    return {}


def take(desk: Desk, wish: Wish, **terms: object) -> dict[str, object]:
    """`terms` are a `ttl` with a `token`, or a `sandbox`, or none for a run."""
    lease = _request(desk, wish, **terms)
    outcome, displaced = _plan(desk, wish, lease)
    if isinstance(outcome, queue.Obstacle):
        _enqueue(desk, lease, outcome, wish["wait"] and not displaced)
    elif not (displaced or wish["defer"]):
        queue.grant(desk.ledger, lease, outcome)
        return hand_over(desk, lease, wish["evict"])
    for other in displaced:
        desk.ledger.end(other, "preempted", desk.caller.name, wish["purpose"])
    desk.reconcile()
    return claim(desk, lease.id, wish["pid"], wish["evict"], wish["defer"])


def _request(desk: Desk, wish: Wish, **terms: object) -> Lease:
    """It isn't committed, so a refusal leaves no trace."""
    client = desk.caller.own_ancestor(wish["pid"])
    names = wish["targets"] if "sandbox" in terms else candidates(desk, wish)  # A sandbox has chosen already.
    refuse_unusable(desk, names)
    desk.refuse_unless_enforced()
    if wish["priority"] > 0 or wish["preempt"]:
        desk.refuse_unless_admin("preempt" if wish["preempt"] else "ask with a priority above 0")
    return desk.ledger.add_lease(
        names,
        wants=wish["count"] if wish["tag"] else len(names),
        priority=MAX_PRIORITY + 1 if wish["preempt"] else wish["priority"],
        uid=desk.caller.uid,
        user=desk.caller.name,
        label=wish["label"],
        purpose=wish["purpose"],
        client=client,
        boot=procfs.boot_id(),
        **terms,
    )


def _plan(desk: Desk, wish: Wish, lease: Lease) -> tuple[list[str] | queue.Obstacle, list[Lease]]:
    """What it can have now, and whom that would displace."""
    displaced = desk.leases_in_the_way_of(lease.targets) if wish["preempt"] else []
    outcome = queue.plan(desk.state, [*(x for x in desk.state.leases if x not in displaced), lease])[lease.id]
    if isinstance(outcome, queue.Obstacle) and wish["tag"]:
        few = "no target" if wish["count"] == 1 else f"fewer than {wish['count']} targets"
        outcome.line = f"{few} with the tag {wish['tag']} can be had: {outcome.line}"
    return outcome, displaced


def _enqueue(desk: Desk, lease: Lease, obstacle: queue.Obstacle, may_wait: bool) -> None:
    if not may_wait:
        raise obstacle.error()
    if sum(other.uid == lease.uid for other in queue.in_turn(desk.state.leases)) >= MAX_WAITING:
        raise BenchleaseError("queue_full", f"{lease.user} has {MAX_WAITING} requests waiting", "Let some end first.")
    desk.ledger.record("queued", lease.targets, lease.user, lease=lease)
