"""Lease events in systemd's journal, by its native protocol."""

from __future__ import annotations

import socket
from contextlib import suppress
from dataclasses import replace

from ..errors import printable
from ..rules import reports
from ..rules.holding import FORCED
from ..rules.lease import Event

SOCKET = "/run/systemd/journal/socket"
MAX_TARGETS = 100
INFO, NOTICE = 6, 5
ROUTINE = ("queued", "leased", "renewed", "joined", "released", "finished", "left")


def _entry(event: Event) -> bytes:
    targets = event.targets[:MAX_TARGETS]
    fields = [
        ("MESSAGE", reports.event_summary(replace(event, targets=targets))),
        ("PRIORITY", INFO if event.event in ROUTINE and not event.detail.endswith(FORCED) else NOTICE),
        ("SYSLOG_IDENTIFIER", "benchlease"),
        *(("BENCHLEASE_TARGET", name) for name in targets),
        *((f"BENCHLEASE_{key.upper()}", vars(event)[key]) for key in ("event", "lease", "user", "actor", "label")),
    ]
    return "".join(f"{name}={printable(str(value))}\n" for name, value in fields if value).encode()


def send(events: list[Event]) -> None:
    """A journal that is down or behind mustn't hold up a lease. The ledger has all events."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
        for event in events:
            sender.sendto(_entry(event), SOCKET)
