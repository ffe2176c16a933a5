"""Who holds what, as typed records."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast

from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.client import remote
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.errors import BenchleaseError
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.protocol import replies, requests

from . import connections

type State = Literal["free", "leased", "drained"]


@dataclass(frozen=True, slots=True)
class Holder:
    """Of a lease, or of a place in the queue."""

    user: str
    label: str
    purpose: str
    started: datetime | None
    expires: datetime | None
    summary: str


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    host: str | None  # None for this machine.
    state: State
    tags: tuple[str, ...]
    nodes: tuple[str, ...]
    is_present: bool
    is_guarded: bool  # Whether the kernel enforces leases on its bench.
    holder: Holder | None
    waiting: tuple[Holder, ...]


def status(*, hosts: str | Sequence[str] | None = None) -> list[Target]:
    """Every target of this bench, or of the `hosts`. Raises if one of them doesn't answer."""
    if not (named := connections.hosts_in(hosts)):
        with connections.borrowed() as keeper:
            return _targets(None, keeper.ask(requests.Status()))
    found = []
    for host, answer in remote.ask_each(named, requests.Status()).items():
        if isinstance(answer, BenchleaseError):
            raise answer
        found += _targets(host, answer)
    return found


def _holder(lease: replies.Lease) -> Holder:
    started, expires = (datetime.fromisoformat(time) if time else None for time in (lease["started"], lease["expires"]))
    return Holder(lease["user"], lease["label"], lease["purpose"], started, expires, lease["summary"])


def _targets(host: str | None, reply: replies.Status) -> list[Target]:
    waiting: dict[str, list[Holder]] = {}
    for waiter in reply["queue"]:
        holder = _holder(waiter)
        for name in waiter["targets"]:
            waiting.setdefault(name, []).append(holder)
    return [
        Target(
            name=target["name"],
            host=host,
            state=cast("State", target["state"]),
            tags=tuple(target["tags"]),
            nodes=tuple(target["nodes"]),
            is_present=not target["absent"],
            is_guarded=reply["mode"] == "kernel",
            holder=_holder(target["lease"]) if target["lease"] else None,
            waiting=tuple(waiting.get(target["name"], ())),
        )
        for target in reply["targets"]
    ]
