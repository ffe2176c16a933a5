"""The fields of a CDI spec and their types, converted as the daemon's Go decoder converts them."""

from __future__ import annotations

import math
from array import array

from .document import DocumentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Converter = Callable[[Any], Any]

ONLY_TEXT = frozenset([str])


def _wrong(value: object, expected: str) -> DocumentError:
    found = "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(value)[:80]
    return DocumentError(f"expected {expected}, not {found}")


def _float_text(value: float) -> str:
    """The shortest text that is the same 32-bit float."""
    value = array("f", [value])[0]  # Nine digits always suffice for this, but not for the original.
    if math.isinf(value):
        return "+Inf" if value > 0 else "-Inf"
    digits = next(n for n in range(1, 10) if array("f", [float(f"{value:.{n}g}")])[0] == value)
    scientific = f"{value:.{digits - 1}e}"
    return scientific if abs(float(scientific)) >= 1e6 else f"{float(scientific):.9g}"


def text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return _float_text(value)
    if value is None:
        return ""
    raise _wrong(value, "text")


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise _wrong(value, "true or false")
    return value


def integer(least: int, most: int) -> Converter:
    def convert(value: Any) -> int:
        if value is None:
            return 0
        if type(value) not in (int, float) or not least <= value <= most or value != int(value):
            raise _wrong(value, f"a whole number from {least} to {most}")
        return int(value)

    return convert


def list_of(convert_item: Converter) -> Converter:
    def convert(value: object) -> list[object]:
        if not isinstance(value, list):
            raise _wrong(value, "a list")
        if convert_item is text and ONLY_TEXT.issuperset(map(type, value)):
            return value
        items = []
        try:
            for item in value:
                items.append(convert_item(item))
        except DocumentError as error:
            error.path.insert(0, len(items))
            raise
        return items

    return convert


def text_mapping(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or None in value:
        raise _wrong(value, "a mapping of names to text")
    return {text(key): text(item) for key, item in value.items()}


def _last_spelling(mapping: dict[object, object], name: str) -> object:
    """Of one key in several cases, Go takes the last in sorted order. It would blend mappings, which we refuse."""
    given = {str(key): item for key, item in mapping.items() if str(key).lower() == name.lower() and item is not None}
    if any(isinstance(part, dict) for item in given.values() for part in (item if isinstance(item, list) else [item])):
        raise DocumentError("the field is repeated in another spelling")
    return given[max(given)]


def record(**fields: Converter) -> Converter:
    """Keys match whatever their case. A key with no value is as good as absent."""
    spellings = {name.lower(): name for name in fields}

    def convert(value: object) -> dict[str, object]:
        if not isinstance(value, dict):
            raise _wrong(value, "a mapping")
        result: dict[str, object] = {}
        try:
            for key, item in value.items():
                name = key if key in fields else spellings.get(str(key).lower())
                if name is None:
                    raise DocumentError(f"unknown field; the fields here are {', '.join(fields)}")
                if type(item) is str and fields[name] is text and name not in result:  # Most are, and need no call.
                    result[name] = item
                elif item is not None:
                    result[name] = fields[name](_last_spelling(value, name) if name in result else item)
        except DocumentError as error:
            error.path.insert(0, str(key))
            raise
        return result

    return convert


TEXTS = list_of(text)
UINT32 = integer(0, 2**32 - 1)
INT64 = integer(-(2**63), 2**63 - 1)
DEVICE_NODE = record(
    path=text,
    hostPath=text,
    type=text,
    major=INT64,
    minor=INT64,
    fileMode=UINT32,
    permissions=text,
    uid=UINT32,
    gid=UINT32,
)
EDITS = record(
    env=TEXTS,
    deviceNodes=list_of(DEVICE_NODE),
    netDevices=list_of(record(hostInterfaceName=text, name=text)),
    hooks=list_of(record(hookName=text, path=text, args=TEXTS, env=TEXTS, timeout=INT64)),
    mounts=list_of(record(hostPath=text, containerPath=text, options=TEXTS, type=text)),
    intelRdt=record(
        closID=text,
        l3CacheSchema=text,
        memBwSchema=text,
        schemata=TEXTS,
        enableCMT=boolean,
        enableMBM=boolean,
        enableMonitoring=boolean,
    ),
    additionalGids=list_of(UINT32),
)
SPEC = record(
    cdiVersion=text,
    kind=text,
    annotations=text_mapping,
    devices=list_of(record(name=text, annotations=text_mapping, containerEdits=EDITS)),
    containerEdits=EDITS,
)
