"""Lease events in systemd's journal, by its native protocol."""

from __future__ import annotations

import _socket  # `socket` takes longer to import.

from ..errors import printable
from . import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Row

SOCKET = "/run/systemd/journal/socket"
MAX_TARGETS = 100
INFO, NOTICE = 6, 5
ROUTINE = ("queued", "leased", "renewed", "released", "finished", "left")


def _entry(event: Row) -> bytes:
    targets = event["targets"][:MAX_TARGETS]
    fields = [
        ("MESSAGE", report.event_summary({**event, "targets": targets})),
        ("PRIORITY", INFO if event["event"] in ROUTINE else NOTICE),
        ("SYSLOG_IDENTIFIER", "benchlease"),
        *(("BENCHLEASE_TARGET", name) for name in targets),
        *((f"BENCHLEASE_{key.upper()}", event.get(key)) for key in ("event", "lease", "user", "actor", "label")),
    ]
    return "".join(f"{name}={printable(str(value))}\n" for name, value in fields if value).encode()


def send(events: list[Row]) -> None:
    sender = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM | _socket.SOCK_NONBLOCK)
    try:
        for event in events:
            sender.sendto(_entry(event), SOCKET)
    except OSError:  # A journal that is down or behind mustn't hold up a lease. The ledger has them all.
        pass
    finally:
        sender.close()
