"""Leases and events as users see them. Tokens never appear here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..durations import as_text, timestamp
from ..errors import BenchleaseError
from ..protocol import errors
from .bench import Bench, Lock
from .lease import Drain, Event, Lease

if TYPE_CHECKING:
    from ..protocol import replies


def _with_reason(text: str, reason: str | None) -> str:
    return f"{text}: {reason}" if reason else text


def _who(user: str, label: str | None) -> str:
    return f"{user} ({label})" if label else user


def summary(bench: Bench, lease: Lease) -> str:
    """Such as: alice (nightly) for 5m, 55m left: bring-up"""
    now = bench.clock.now
    text = f"{_who(lease.user, lease.label)} for {as_text(now - lease.started)}"
    if lease.is_over:
        text += ", ending once its processes have stopped"
    elif lease.sandbox:
        text += ", until its container is stopped"
    elif lease.client:
        text += "" if lease.wants else ", about to start"
    elif lease.expires is not None and lease.expires > now:
        text += f", {as_text(lease.expires - now)} left"
    else:
        text += ", until its command ends"
    return _with_reason(text, lease.purpose)


def of_lease(bench: Bench, lease: Lease) -> replies.Lease:
    return {
        "id": lease.id,
        "targets": list(lease.targets),
        "user": lease.user,
        "label": lease.label,
        "purpose": lease.purpose,
        "started": timestamp(lease.started),
        "expires": timestamp(lease.expires) if lease.expires and not (lease.client or lease.sandbox) else None,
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


def of_targets(bench: Bench, names: Sequence[str]) -> list[replies.Target]:
    held = {name: _of_lock(name, lock) for name, lock in bench.locks.items()}
    for lease in bench.holders():
        held.update(dict.fromkeys(lease.targets, of_lease(bench, lease)))
    return [
        {
            "name": name,
            "state": "leased" if name in held else "drained" if name in bench.drains else "free",
            "lease": held.get(name),
            "drain": _of_drain(bench.drains[name]) if name in bench.drains else None,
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
