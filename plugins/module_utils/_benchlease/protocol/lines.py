"""Requests and answers as lines of text.

    status {"protocol": 2, "targets": []}
    {"waiting": "kv260 is leased by alice", "protocol": 2}     any number of these, and then one of:
    {"reply": ..., "protocol": 2}
    {"error": {"code": ..., "msg": ..., "hint": ...}, "protocol": 2}

A request that is sent again after a lost connection has `@SECONDS` after its verb: how long ago it was first sent.
"""

from __future__ import annotations

from .. import quick_json
from ..errors import BenchleaseError
from . import errors
from .requests import invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from .requests import Request

VERSION = 2
UNKNOWN_VERB = "unknown verb"
UNVERSIONED = 1  # Its lines didn't say so.


def _line(**fields: object) -> bytes:
    return quick_json.dumps({**fields, "protocol": VERSION}).encode() + b"\n"


def verb_of(kind: type[Request[Any]]) -> bytes:
    return kind.__name__.lower().encode()


def request_line(request: Request[Any]) -> bytes:
    return verb_of(type(request)) + b" " + _line(**vars(request))


def read_request(line: bytes, kinds: Mapping[bytes, type[Request[Any]]]) -> tuple[Request[Any], float]:
    """The request, and how long ago it was first sent if this is a repeat. `kinds` are by their verbs."""
    head, _, body = line.partition(b" ")
    verb, _, age = head.partition(b"@")
    try:
        fields, seconds_ago = quick_json.loads(body), float(age or 0)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or type(version := fields.get("protocol", UNVERSIONED)) is not int:
        raise invalid("the request isn't a verb and a JSON object")
    if version != VERSION:
        raise errors.other_version(version, VERSION)
    if verb not in kinds:
        raise invalid(f"{UNKNOWN_VERB} {verb[:40].decode(errors='replace')!r}")
    (request := kinds[verb](**fields)).escape_texts()
    return request, seconds_ago


def reply_line(reply: object) -> bytes:
    return _line(reply=reply)


def error_line(error: Exception) -> bytes:
    return _line(error=BenchleaseError.of(error).as_dict())


def waiting_line(obstacle: str) -> bytes:
    return _line(waiting=obstacle)


def read_answer(line: bytes | bytearray) -> Any:
    """The reply, or for a waiting line the obstacle. Raises the keeper's error."""
    answer = quick_json.loads(line)
    if (version := answer.pop("protocol", UNVERSIONED)) != VERSION:
        raise errors.other_version(VERSION, version)
    if "error" in answer:
        if answer["error"]["msg"].startswith(UNKNOWN_VERB):
            raise BenchleaseError("not_installed", "the bench's release is too old for this", errors.UPGRADE)
        raise BenchleaseError(**answer["error"])
    return answer.popitem()[1]
