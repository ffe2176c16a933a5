"""What ssh starts on a bench for a command elsewhere. A `run` lease that it takes lasts as long as the connection."""

from __future__ import annotations

import os
import sys

from ..errors import BenchleaseError
from ..fleet import protocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..lease.client import Helper, Reply

TAKING = ("run", "acquire", "claim")
# A whole fleet is asked these at once. They pass through unread, since importing json is an eighth of their cost.
PASSED_ON = ("status", "why")


def serve(version: str, helper: Helper) -> int:
    has_taken = False
    try:
        for line in sys.stdin.buffer:
            word, _, request = line.partition(b" ")
            verb = word.decode()
            has_taken |= verb in TAKING
            try:
                _refuse_other_version(version)
                reply = helper.exchange(verb, request) if verb in PASSED_ON else _encoded(_answer(helper, request))
            except (BenchleaseError, OSError) as error:
                reply = _encoded({"error": BenchleaseError.of(error).as_dict()})
            _send(reply)
    except (EOFError, BrokenPipeError):
        pass
    if has_taken:
        helper.ask("leave", pid=os.getpid())
    return 0


def _refuse_other_version(version: str) -> None:
    if version != protocol.VERSION:
        message = f"its benchlease speaks version {protocol.VERSION}, and yours {version}"
        raise BenchleaseError("not_installed", message, "Install the same release on both.")


def _encoded(reply: Reply) -> bytes:
    import json

    return json.dumps(reply).encode()


def _send(reply: bytes) -> None:
    sys.stdout.buffer.write(b"\n" + protocol.MARK + reply + b"\n")
    sys.stdout.buffer.flush()


def _answer(helper: Helper, request: bytes) -> Reply:
    import json

    fields = json.loads(request)
    verb = fields.pop("verb")
    if verb in TAKING:
        from .waiting import Wait

        return Wait(helper, None, lambda line: _send(_encoded({"news": line})), until_readable=0).obtain(verb, fields)
    if verb == "explain":
        from .diagnosing import explain

        return explain(helper, fields["targets"])
    return helper.ask(verb, **fields, pid=os.getpid())
