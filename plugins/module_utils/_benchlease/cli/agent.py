"""What ssh starts on a bench for a command elsewhere. It passes lines between its own streams and the keeper.

A place in the queue, and a `run` lease that it takes, last as long as this process, and so as long as the connection.
"""

from __future__ import annotations

import sys

from ..errors import BenchleaseError
from ..protocol import framing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..client.connection import Connection


def serve(keeper: Connection) -> int:
    try:
        for line in sys.stdin.buffer:
            for answer in _answers(keeper, line):
                sys.stdout.buffer.write(b"\n" + framing.MARK + answer)
                sys.stdout.buffer.flush()
    except (EOFError, BrokenPipeError):
        pass
    return 0


def _answers(keeper: Connection, line: bytes) -> Iterator[bytes]:
    """A whole fleet is asked at once, so most lines pass unread: importing json is an eighth of their cost."""
    try:
        if not line.startswith(b"explain "):
            yield from keeper.exchange(line, cancel=[0])
            return
        from ..protocol import lines, requests
        from .diagnosis import explain

        request = lines.read_request(line, {b"explain": requests.Explain})[0]
        yield lines.reply_line(explain(keeper, vars(request)["targets"]))
    except (BenchleaseError, OSError) as error:
        from ..protocol import lines

        yield lines.error_line(error)
