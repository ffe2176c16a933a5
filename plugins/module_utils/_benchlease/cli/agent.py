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
    from ..client.workspace import Workspace

# The requests that the keeper, which is root, has no part in.
AS_THE_USER = (b"explain ", b"cables ", b"doctor ", b"workspace ")


def serve(keeper: Connection) -> int:
    workspaces: list[Workspace] = []
    try:
        for line in sys.stdin.buffer:
            for answer in _answers(keeper, line, workspaces):
                sys.stdout.buffer.write(b"\n" + framing.MARK + answer)
                sys.stdout.buffer.flush()
    except (EOFError, BrokenPipeError):
        pass
    finally:
        for workspace in workspaces:
            workspace.remove()
    return 0


def _answers(keeper: Connection, line: bytes, workspaces: list[Workspace]) -> Iterator[bytes]:
    """A whole fleet is asked at once, so most lines pass unread: importing json is an eighth of their cost."""
    try:
        if not line.startswith(AS_THE_USER):
            yield from keeper.exchange(line, cancel=[0])
            return
        from ..protocol import lines

        yield lines.reply_line(_own_answer(keeper, line, workspaces))
    except (BenchleaseError, OSError) as error:
        from ..protocol import lines

        yield lines.error_line(error)


def _own_answer(keeper: Connection, line: bytes, workspaces: list[Workspace]) -> object:
    from ..protocol import lines, requests

    kinds = (requests.Explain, requests.Cables, requests.Doctor, requests.Workspace)
    request = lines.read_request(line, {lines.verb_of(kind): kind for kind in kinds})[0]
    if isinstance(request, requests.Workspace):
        from ..client.workspace import Workspace

        workspaces.append(Workspace())
        return workspaces[-1].path
    from . import diagnosis, lists

    if isinstance(request, requests.Explain):
        return diagnosis.explain(keeper, request.targets)
    return lists.survey(keeper) if isinstance(request, requests.Cables) else diagnosis.examine(keeper)
