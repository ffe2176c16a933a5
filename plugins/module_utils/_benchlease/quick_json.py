"""JSON through the standard library's C module alone. The package `json` imports `re`, a third of a command's time."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Defaults:
    strict, parse_float, parse_int, parse_constant = True, float, int, float

    def __getattr__(self, hook: str) -> None:
        """No hooks, whichever ones this Python asks for."""


_scan = _json.make_scanner(_Defaults())  # type: ignore[arg-type]


def loads(data: bytes | bytearray | str) -> Any:
    text = (data if isinstance(data, str) else data.decode()).strip()
    try:
        value, end = _scan(text, 0)
    except (StopIteration, SystemError):  # The latter in place of the package's own error, if that isn't imported.
        end = -1
    if end != len(text):
        raise ValueError("this isn't JSON")
    return value


def _refuse(value: object) -> None:
    raise TypeError(f"JSON has no {type(value).__name__}")


def dumps(value: object) -> str:
    encode = _json.make_encoder({}, _refuse, _json.encode_basestring_ascii, None, ": ", ", ", False, False, True)
    return "".join(encode(value, 0))
