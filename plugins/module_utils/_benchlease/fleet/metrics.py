"""Benches in Prometheus's text format."""

from __future__ import annotations

import time
from calendar import timegm

from ..errors import printable
from ..lease.report import STATES, TIME_FORMAT
from .overview import waiting_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..lease.client import Reply

GAUGES = {
    "up": "Whether the bench answered.",
    "guard_attached": "Whether the kernel enforces the bench's leases.",
    "queued_requests": "How many requests wait on the bench.",
    "target_state": "1 for the state that the target is in.",
    "target_present": "Whether all of the target's hardware is there.",
    "target_queued_requests": "How many requests wait for the target.",
    "lease_start_time_seconds": "When the lease on the target began.",
    "lease_expiry_time_seconds": "When the lease on the target runs out, if it has a TTL.",
}


def _samples(bench: Reply) -> Iterator[tuple[str, dict[str, str], int]]:
    yield "up", {}, not bench["error"]
    if not bench["error"]:
        yield "guard_attached", {}, bench["mode"] == "kernel"
        yield "queued_requests", {}, len(bench["queue"])
    waiting = waiting_for(bench)
    for target in bench["targets"]:
        labels, lease = {"target": target["name"]}, target["lease"] or {}
        for state in STATES:
            yield "target_state", {**labels, "state": state}, target["state"] == state
        yield "target_present", labels, not target["absent"]
        yield "target_queued_requests", labels, waiting[target["name"]]
        for gauge, field in (("lease_start_time_seconds", "started"), ("lease_expiry_time_seconds", "expires")):
            if lease.get(field):
                yield gauge, {**labels, "user": lease["user"]}, timegm(time.strptime(lease[field], TIME_FORMAT))


def _quoted(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_text(benches: list[Reply]) -> str:
    families = {
        name: [f"# HELP benchlease_{name} {GAUGES[name]}", f"# TYPE benchlease_{name} gauge"] for name in GAUGES
    }
    for bench in benches:
        for name, labels, value in _samples(bench):
            listed = ",".join(f"{key}={_quoted(text)}" for key, text in {"bench": bench["host"], **labels}.items())
            families[name].append(f"benchlease_{name}{{{listed}}} {value:d}")
    return "\n".join(line for lines in families.values() for line in lines)
