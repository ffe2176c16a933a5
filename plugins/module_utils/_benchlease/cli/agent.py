"""What ssh starts on a bench for a command elsewhere. A `run` lease that it takes lasts as long as the connection."""

from __future__ import annotations

import json
import os
import sys

from ..errors import BenchleaseError
from ..fleet import protocol

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..lease.client import Helper, Reply

TAKING = ("run", "acquire", "claim")


def serve(version: str, helper: Helper) -> int:
    has_taken = False
    try:
        for line in sys.stdin.buffer:
            fields = json.loads(line)
            has_taken |= fields["verb"] in TAKING
            try:
                _refuse_other_version(version)
                reply = _answer(helper, **fields)
            except (BenchleaseError, OSError) as error:
                reply = {"error": BenchleaseError.of(error).as_dict()}
            _reply(reply)
    except (EOFError, BrokenPipeError):
        pass
    if has_taken:
        helper.ask("leave", pid=os.getpid())
    return 0


def _refuse_other_version(version: str) -> None:
    if version != protocol.VERSION:
        message = f"its benchlease speaks version {protocol.VERSION}, and yours {version}"
        raise BenchleaseError("not_installed", message, "Install the same release on both.")


def _reply(reply: Reply) -> None:
    sys.stdout.buffer.write(b"\n" + protocol.MARK + json.dumps(reply).encode() + b"\n")
    sys.stdout.buffer.flush()


def _answer(helper: Helper, verb: str, **fields: object) -> Reply:
    if verb in TAKING:
        from .waiting import Wait

        return Wait(helper, None, lambda line: _reply({"news": line}), until_readable=0).obtain(verb, fields)
    if verb == "explain":
        from .diagnosing import explain

        return explain(helper, fields["targets"])  # type: ignore[arg-type]
    return helper.ask(verb, **fields, pid=os.getpid())
