"""A bench's status as the rows of tables."""

from __future__ import annotations

from ..durations import as_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..protocol import replies

STATES = ("free", "leased", "drained")
TARGET_COLUMNS = ("TARGET", "STATE", "HARDWARE", "TAGS", "HOLDER")
USAGE_COLUMNS = ("LEASES", "HOURS", "SHARE", "MEDIAN WAIT", "WORST WAIT")
QUEUE_COLUMNS = ("QUEUE", "WANTS", "PRIORITY", "WHO")


def target_row(target: replies.Target) -> list[str]:
    hardware = ("partly absent" if target["nodes"] else "absent") if target["absent"] else "present"
    notes = [part["summary"] for part in (target["lease"], target["drain"]) if part]
    notes += [f"in use without a lease: {opener} open" for opener in target["in_use_by"]]
    if not notes and target["require_lease"]:
        notes = ["(closed until leased)"]
    hardware = "stand-in" if target["stand_ins"] else hardware
    return [target["name"], target["state"], hardware, ",".join(target["tags"]), "; ".join(notes + target["stand_ins"])]


def queue_rows(queue: list[replies.Waiter]) -> list[list[object]]:
    return [[place, _wants(waiter), waiter["priority"], waiter["summary"]] for place, waiter in enumerate(queue, 1)]


def _wants(waiter: replies.Waiter) -> str:
    some = "" if waiter["count"] == len(waiter["targets"]) else f"{waiter['count']} of "
    return some + ",".join(waiter["targets"])


def usage_row(row: replies.UsageRow) -> list[object]:
    waits = map(as_text, (row["median_wait"], row["worst_wait"]))
    return [row["name"], row["leases"], f"{row['hours']:.1f}", f"{row['share']:.0%}", *waits]


def leases_in(targets: Iterable[replies.Target]) -> list[replies.Lease]:
    """Once each."""
    return list({target["lease"]["id"]: target["lease"] for target in targets if target["lease"]}.values())
