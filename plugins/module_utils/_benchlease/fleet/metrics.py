"""Benches in Prometheus's text format."""

from __future__ import annotations

import time
from calendar import timegm

from ..client.tables import STATES
from ..durations import TIME_FORMAT
from ..errors import printable
from .overview import waiting_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .overview import Overview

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


def _samples(bench: Overview) -> Iterator[tuple[str, dict[str, str], int]]:
    yield "up", {}, not bench["error"]
    if not bench["error"]:
        yield "guard_attached", {}, bench["mode"] == "kernel"
        yield "queued_requests", {}, len(bench["queue"])
    waiting = waiting_for(bench)
    for target in bench["targets"]:
        labels, lease = {"target": target["name"]}, target["lease"]
        for state in STATES:
            yield "target_state", {**labels, "state": state}, target["state"] == state
        yield "target_present", labels, not target["absent"]
        yield "target_queued_requests", labels, waiting[target["name"]]
        for edge, when in (("start", lease["started"]), ("expiry", lease["expires"])) if lease else ():
            if lease and when:
                seconds = timegm(time.strptime(when, TIME_FORMAT))
                yield f"lease_{edge}_time_seconds", {**labels, "user": lease["user"]}, seconds


def _quoted(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_text(benches: list[Overview]) -> str:
    families = {
        name: [f"# HELP benchlease_{name} {GAUGES[name]}", f"# TYPE benchlease_{name} gauge"] for name in GAUGES
    }
    for bench in benches:
        for name, labels, value in _samples(bench):
            listed = ",".join(f"{key}={_quoted(text)}" for key, text in {"bench": bench["host"], **labels}.items())
            families[name].append(f"benchlease_{name}{{{listed}}} {value:d}")
    return "\n".join(line for lines in families.values() for line in lines)
