"""Leases and events as users see them. Tokens never appear here."""

from __future__ import annotations

import time

from ..errors import BenchleaseError
from . import durations
from .caller import user_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Lease, Row
    from .locks import Holder

STATES: tuple[str, ...] = ("free", "leased", "drained")
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def timestamp(seconds: float) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))


def _with_reason(text: str, reason: str) -> str:
    return f"{text}: {reason}" if reason else text


def _who(user: str, label: str) -> str:
    return f"{user} ({label})" if label else user


def summary(lease: Lease) -> str:
    """Such as: alice (nightly) for 5m, 55m left: bring-up"""
    now = time.time()
    text = f"{_who(lease.user, lease.label)} for {durations.as_text(now - lease.started)}"
    if lease.ending:
        text += ", ending once its processes have stopped"
    elif lease.sandbox:
        text += ", until its container is stopped"
    elif lease.client:
        text += "" if lease.wants else ", about to start"
    elif lease.expires is not None and lease.expires > now:
        text += f", {durations.as_text(lease.expires - now)} left"
    else:
        text += ", until its command ends"
    return _with_reason(text, lease.purpose)


def lease_report(lease: Lease) -> dict[str, object]:
    return {
        "id": lease.id,
        "targets": lease.targets,
        "user": lease.user,
        "label": lease.label,
        "purpose": lease.purpose,
        "started": timestamp(lease.started),
        "expires": timestamp(lease.expires) if lease.expires and not (lease.client or lease.sandbox) else None,
        "summary": summary(lease),
    }


def waiter_report(lease: Lease) -> dict[str, object]:
    return {**lease_report(lease), "count": lease.wants, "priority": lease.priority}


def _lock_user(holder: Holder) -> str:
    return "another user" if holder.uid is None else user_name(holder.uid)


def lock_summary(holder: Holder) -> str:
    return f"{_lock_user(holder)} (pid {holder.pid})"


def lock_report(name: str, holder: Holder) -> dict[str, object]:
    """Of a lease in another user's ledger, the flock tells no more."""
    unknown = {"id": None, "label": "", "purpose": "", "started": None, "expires": None}
    return {**unknown, "targets": [name], "user": _lock_user(holder), "summary": lock_summary(holder)}


def drain_summary(drain: Row) -> str:
    return _with_reason(f"drained by {drain['user']}", drain["reason"])


def drain_report(drain: Row) -> dict[str, object]:
    fields = {"user": drain["user"], "reason": drain["reason"], "since": timestamp(drain["since"])}
    return {**fields, "summary": drain_summary(drain)}


def ending_summary(ending: Row) -> str:
    """Such as: the lease on kv260 was preempted by carol: release build"""
    how = f"was {ending['event']} by {ending['actor']}" if ending["actor"] else "has ended"
    return _with_reason(f"the lease on {', '.join(ending['targets'].split())} {how}", ending["detail"])


def invalid_token(ending: Row | None) -> BenchleaseError:
    """For a token whose lease has this ending, or none that is known."""
    unknown = "the token is wrong, or its lease is long over or on another bench"
    return BenchleaseError(
        "invalid_token",
        f"{ending_summary(ending)}, at {timestamp(ending['time'])}" if ending else unknown,
        "Others may have used its targets since. Unset BENCHLEASE_TOKEN, or take a new lease with: benchlease acquire",
    )


def event_report(event: Row) -> dict[str, object]:
    return {
        "time": timestamp(event["time"]),
        "targets": event["targets"].split(),
        "by": event["actor"] or None,
        **{key: event[key] for key in ("event", "lease", "user", "label", "purpose", "detail")},
    }


def event_summary(event: Row) -> str:
    """Such as: kv260 preempted, lease 7 of alice (nightly), by carol: release build"""
    user, actor, parts = event.get("user"), event["actor"], [f"{' '.join(event['targets'])} {event['event']}"]
    parts += [f"lease {event['lease']} of {_who(user, event['label'])}"] if user else []
    parts += [f"by {actor}"] if actor and actor != user else []
    return _with_reason(", ".join(parts), event["detail"] or event.get("purpose", ""))
