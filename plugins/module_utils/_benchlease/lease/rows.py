"""A bench's status as the rows of tables."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .client import Reply

TARGET_COLUMNS = ("TARGET", "STATE", "HARDWARE", "TAGS", "HOLDER")
QUEUE_COLUMNS = ("QUEUE", "WANTS", "PRIORITY", "WHO")


def target_row(target: Reply) -> list[str]:
    hardware = ("partly absent" if target["nodes"] else "absent") if target["absent"] else "present"
    notes = [target[key]["summary"] for key in ("lease", "drain") if target[key]]
    if not notes and target["require_lease"]:
        notes = ["(closed until leased)"]
    return [target["name"], target["state"], hardware, ",".join(target["tags"]), "; ".join(notes)]


def queue_rows(queue: list[Reply]) -> list[list[object]]:
    return [[place, _wants(waiter), waiter["priority"], waiter["summary"]] for place, waiter in enumerate(queue, 1)]


def _wants(waiter: Reply) -> str:
    some = "" if waiter["count"] == len(waiter["targets"]) else f"{waiter['count']} of "
    return some + ",".join(waiter["targets"])


def leases_in(status: Reply) -> list[Reply]:
    """Once each."""
    return list({target["lease"]["id"]: target["lease"] for target in status["targets"] if target["lease"]}.values())
