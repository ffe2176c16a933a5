"""Ending a lease whose hardware nobody uses. When in doubt, as after a keeper's restart, a lease was in use."""

from __future__ import annotations

from ..durations import as_text, timestamp
from .bench import Activity, Bench
from .lease import Lease, State

LOOKS = 10  # In each idle limit.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 60
WARNING_SECONDS = 600  # Or half the limit, if that is less.


def limit_of(bench: Bench, lease: Lease) -> int | None:
    """The shortest that one of its targets has."""
    targets = bench.config["targets"]
    return min(filter(None, (targets[name]["idle_limit"] for name in bench.targets_of(lease))), default=None)


def follow(bench: Bench) -> None:
    """Keep an `Activity` for exactly the leases that need one."""
    now = bench.clock.uptime
    limited = (lease.id for lease in bench.holders() if lease.state is State.HELD and limit_of(bench, lease))
    bench.activity = {number: bench.activity.get(number, Activity(now, now)) for number in limited}


def seconds_to_look(bench: Bench, lease: Lease) -> float:
    """Until the keeper should look at what the lease has open; infinite if never."""
    if not ((activity := bench.activity.get(lease.id)) and (limit := limit_of(bench, lease))):
        return float("inf")
    return activity.looked_at + min(max(limit / LOOKS, SHORTEST_PAUSE), LONGEST_PAUSE) - bench.clock.uptime


def seconds_to_next(bench: Bench) -> float:
    times = (seconds_to_look(bench, lease) for lease in bench.holders()) if bench.activity else ()
    return min((seconds for seconds in times if seconds > 0), default=float("inf"))


def hear_look(bench: Bench, lease: Lease, is_open: bool, opened_at: float) -> None:
    """`opened_at` is when the guard last let the lease open its hardware, so that no brief use is missed."""
    if (before := bench.activity.get(lease.id)) and (limit := limit_of(bench, lease)):
        now = bench.clock.uptime
        # Nothing tells when it was closed, so it counts as open until this look.
        used_at = now if is_open or before.was_open or opened_at > before.used_at else before.used_at
        bench.activity[lease.id] = Activity(used_at, now, is_open)
        if now - used_at >= limit:
            bench.end(lease, "expired", detail=f"nothing in it had the hardware open for {as_text(limit)}")


def warning(bench: Bench, lease: Lease) -> str:
    """Empty unless the lease is about to end for its idleness."""
    if not ((activity := bench.activity.get(lease.id)) and (limit := limit_of(bench, lease))):
        return ""
    if (left := limit - (activity.looked_at - activity.used_at)) > min(WARNING_SECONDS, limit / 2):
        return ""
    when = f"{as_text(left)} ({timestamp(bench.clock.boot_time + activity.used_at + limit)})"
    return f"the lease on {lease.names} is idle, and ends in {when} unless its hardware is opened"
