"""What a relay needs to know of the lines in lines.py. It spares the agent the import of json."""

from __future__ import annotations

# Over ssh this starts each answer, since a login's start-up files may print things.
MARK = b"benchlease-reply "


def is_waiting(line: bytes | bytearray) -> bool:
    """Whether an answer only says whom the request waits for, so that more is to come."""
    return line.startswith(b'{"waiting"')


def repeated(line: bytes, seconds_ago: float) -> bytes:
    """A request's line, for sending it again."""
    return line.replace(b" ", b"@%f " % seconds_ago, 1)
