"""Leases and events as users see them. Tokens never appear here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ..durations import as_text, timestamp
from ..errors import BenchleaseError
from ..protocol import errors
from . import deadlines, idleness
from .bench import Bench, Lock
from .lease import Chore, Drain, Event, Lease
from .targets import describe

if TYPE_CHECKING:
    from ..protocol import replies


MOST_NAMED = 10


def listed(things: Iterable[object]) -> str:
    names = sorted(map(str, things))
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)


def _with_reason(text: str, reason: str | None) -> str:
    return f"{text}: {reason}" if reason else text


def _who(user: str, label: str | None) -> str:
    return f"{user} ({label})" if label else user


def _joined(bench: Bench, lease: Lease) -> list[str]:
    return sorted({run.user for run in lease.runs if run.is_joined and deadlines.in_foreground(bench, run)})


def chore_summary(chore: Chore) -> str:
    """What is waited for."""
    if not chore.target:
        return "its targets are tidied up"
    return f"{chore.target} has appeared" if chore.kind == "appear" else f"{chore.kind} of {chore.target} has run"


def _term(bench: Bench, lease: Lease) -> str:
    now, limit = bench.clock.now, bench.latest_end(lease)
    if lease.chores:
        return f"{'ending' if lease.is_over else 'about to start'}, once {chore_summary(lease.chores[0])}"
    if lease.is_over:
        left = deadlines.longest_grace_left(bench, lease)
        return "ending once its processes have stopped" + f", in {as_text(left)} at most" * (left > 0)
    if lease.client:
        return "" if lease.wants else "about to start"
    if lease.token and lease.expires is not None and lease.expires > now:
        return f"{as_text(lease.expires - now)} left"
    until = "until its container is stopped" if lease.sandbox else "until its command ends"
    return f"{until}, {as_text(limit - now)} left at most" if limit < float("inf") else until


def summary(bench: Bench, lease: Lease) -> str:
    """Such as: alice (nightly), taken 5m ago, 55m left, shared with bob: bring-up"""
    age = f"{'asked' if lease.wants else 'taken'} {as_text(bench.clock.now - lease.started)} ago"
    parts = [_who(lease.user, lease.label), age, _term(bench, lease)]
    parts += ["idle"] if idleness.warning(bench, lease) else []
    parts += [f"shared with {' and '.join(lease.guests)}"] if lease.guests else []
    parts += [f"joined by {' and '.join(joined)}"] if (joined := _joined(bench, lease)) else []
    return _with_reason(", ".join(filter(None, parts)), lease.purpose)


def of_lease(bench: Bench, lease: Lease) -> replies.Lease:
    return {
        "id": lease.id,
        "targets": list(lease.targets),
        "user": lease.user,
        "label": lease.label,
        "purpose": lease.purpose,
        "started": timestamp(lease.started),
        "expires": timestamp(lease.expires) if lease.expires and not (lease.client or lease.sandbox) else None,
        "ends_by": timestamp(bench.latest_end(lease))
        if bench.latest_end(lease) < math.inf and not lease.client
        else None,
        "state": lease.state.name.lower(),
        "shared_with": list(lease.guests),
        "joined": _joined(bench, lease),
        "summary": summary(bench, lease),
    }


def lock_summary(lock: Lock) -> str:
    return f"{lock.user} (pid {lock.pid})"


def _of_lock(name: str, lock: Lock) -> replies.Lease:
    """Of a lease in another user's ledger, the flock tells no more."""
    return {
        "id": None,
        "targets": [name],
        "user": lock.user,
        "label": "",
        "purpose": "",
        "started": None,
        "expires": None,
        "ends_by": None,
        "state": "held",
        "shared_with": [],
        "joined": [],
        "summary": lock_summary(lock),
    }


def drain_summary(drain: Drain) -> str:
    return _with_reason(f"drained by {drain.user}", drain.reason)


def _of_drain(drain: Drain) -> replies.Drain:
    return {
        "user": drain.user,
        "reason": drain.reason,
        "since": timestamp(drain.since),
        "summary": drain_summary(drain),
    }


def of_targets(bench: Bench, names: Sequence[str], in_use_by: Mapping[str, list[str]]) -> list[replies.Target]:
    held = {name: _of_lock(name, lock) for name, lock in bench.locks.items()}
    for lease in bench.holders():
        held.update(dict.fromkeys(lease.targets, of_lease(bench, lease)))
    return [
        {
            "name": name,
            "state": "leased" if name in held else "drained" if name in bench.drains else "free",
            "lease": held.get(name),
            "in_use_by": in_use_by.get(name, []),
            "drain": _of_drain(bench.drains[name]) if name in bench.drains else None,
            "cables": [describe(cable.usb) for cable in bench.hardware.cables([name])],
            "stand_ins": [
                f"{describe(cable.usb)} stands in for {selector}"
                for selector, cable in bench.hardware.stand_ins(name).items()
            ],
            "nodes": sorted(bench.hardware.nodes(name).values()),
            "absent": bench.hardware.absent(name),
            "tags": target["tags"],
            "users": target["users"],
            "require_lease": target["require_lease"],
            "ports": target["ports"],
            "cdi": target["cdi"],
        }
        for name in names
        for target in [bench.config["targets"][name]]
    ]


def ending_summary(ending: Event) -> str:
    """Such as: the lease on kv260 was preempted by carol: release build"""
    how = f"was {ending.event} by {ending.actor}" if ending.actor else "has ended"
    return _with_reason(f"the lease on {', '.join(ending.targets)} {how}", ending.detail)


def invalid_token(ending: Event | None) -> BenchleaseError:
    """For a token whose lease has this ending, or none that is known."""
    if not ending:
        return errors.invalid_token()
    return errors.invalid_token(f"{ending_summary(ending)}, at {timestamp(ending.time)}")


def of_event(event: Event) -> replies.Event:
    return {
        "time": timestamp(event.time),
        "targets": list(event.targets),
        "by": event.actor or None,
        "event": event.event,
        "lease": event.lease,
        "user": event.user,
        "label": event.label,
        "purpose": event.purpose,
        "detail": event.detail,
    }


def event_summary(event: Event) -> str:
    """Such as: kv260 preempted, lease 7 of alice (nightly), by carol: release build"""
    parts = [f"{' '.join(event.targets)} {event.event}"]
    parts += [f"lease {event.lease} of {_who(event.user, event.label)}"] if event.user else []
    parts += [f"by {event.actor}"] if event.actor and event.actor != event.user else []
    return _with_reason(", ".join(parts), event.detail or event.purpose)
