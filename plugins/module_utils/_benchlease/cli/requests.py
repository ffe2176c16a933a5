"""The helper's side of a request: JSON from an unprivileged caller in, JSON out."""

from __future__ import annotations

import json
import os
import sys

from ..errors import BenchleaseError
from ..lease import config
from ..lease.caller import Caller
from ..lease.desk import Desk
from ..lease.ledger import Ledger

MAX_REQUEST_BYTES = 65536
MAX_TEXT = 200
MAX_TTL = 366 * 86400
MAX_PID = 1 << 22


def _invalid(msg: str) -> BenchleaseError:
    return BenchleaseError("invalid_request", msg, "See: benchlease --help")


class Request:
    """Every field is checked as it is taken."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_REQUEST_BYTES:
            raise _invalid(f"the request is longer than {MAX_REQUEST_BYTES} bytes")
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise _invalid("the request isn't a JSON object")
        self._fields: dict[str, object] = fields

    def text(self, name: str) -> str:
        return _text(name, self._fields.get(name, ""))

    def number(self, name: str, most: int, unit: str = "") -> int:
        value = self._fields.get(name)
        if type(value) is not int or not 1 <= value <= most:
            raise _invalid(f"{name} must be from 1 to {most}{unit}")
        return value

    def targets(self, required: bool = False) -> list[str]:
        names = self._fields.get("targets", [])
        if not isinstance(names, list) or (required and not names):
            raise _invalid("targets must be a list of names")
        return [_text("a target's name", name) for name in names]


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise _invalid(f"{name} must be text of at most {MAX_TEXT} characters")
    return value.encode(errors="replace").decode()


def _answer(desk: Desk, request: Request) -> dict[str, object]:
    verb, label, purpose, token = map(request.text, ("verb", "label", "purpose", "token"))
    if verb == "run":
        return desk.run(request.targets(), label, purpose, token, request.number("pid", MAX_PID))
    if verb == "acquire":
        ttl = request.number("ttl", MAX_TTL, " seconds (366 days)")
        return desk.acquire(request.targets(required=True), label, purpose, ttl)
    if verb == "release":
        return desk.release(request.targets(), token)
    if verb == "status":
        return desk.status()
    if verb == "reconcile":  # Opening the desk did that.
        return {}
    raise _invalid(f"unknown verb {verb!r}")


def serve() -> None:
    try:
        # Read before locking and write after, so that a slow caller holds up nobody.
        request = Request(sys.stdin.buffer.read(MAX_REQUEST_BYTES + 1))
        caller = Caller(int(os.environ.get("SUDO_UID", "0")))
        with Ledger() as ledger:
            reply = _answer(Desk(ledger, config.load(), caller), request)
    except Exception as error:
        reply = {"error": BenchleaseError.of(error).as_dict()}
    sys.stdout.write(json.dumps(reply))
    sys.stdout.flush()
