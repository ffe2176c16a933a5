"""A bench's status as the rows of tables."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..protocol import replies

STATES = ("free", "leased", "drained")
TARGET_COLUMNS = ("TARGET", "STATE", "HARDWARE", "TAGS", "HOLDER")
QUEUE_COLUMNS = ("QUEUE", "WANTS", "PRIORITY", "WHO")


def target_row(target: replies.Target) -> list[str]:
    hardware = ("partly absent" if target["nodes"] else "absent") if target["absent"] else "present"
    notes = [part["summary"] for part in (target["lease"], target["drain"]) if part]
    if not notes and target["require_lease"]:
        notes = ["(closed until leased)"]
    hardware = "stand-in" if target["stand_ins"] else hardware
    return [target["name"], target["state"], hardware, ",".join(target["tags"]), "; ".join(notes + target["stand_ins"])]


def queue_rows(queue: list[replies.Waiter]) -> list[list[object]]:
    return [[place, _wants(waiter), waiter["priority"], waiter["summary"]] for place, waiter in enumerate(queue, 1)]


def _wants(waiter: replies.Waiter) -> str:
    some = "" if waiter["count"] == len(waiter["targets"]) else f"{waiter['count']} of "
    return some + ",".join(waiter["targets"])


def leases_in(targets: Iterable[replies.Target]) -> list[replies.Lease]:
    """Once each."""
    return list({target["lease"]["id"]: target["lease"] for target in targets if target["lease"]}.values())
