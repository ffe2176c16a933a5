"""YAML to plain values, as the daemon's Go parser reads it.

`yaml.safe_load` won't do: it reads the MIG name 1:0 as 60, takes repeated keys, and has no limits.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

MAX_DEPTH = 32
MAX_VALUES = 500_000  # With aliases expanded.

WORDS: dict[str, object] = {
    spelling: meaning
    for meaning, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
WORDS[""] = None
NUMBER_STARTS = frozenset("+-.0123456789")
INTEGER = re.compile(
    r"[-+]?(?:(0[0-7]{1,22})|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,18})"
)
FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


class DocumentError(Exception):
    """`path` leads to the field at fault, where the line isn't known yet."""

    def __init__(self, problem: str, *path: str | int, line: int | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = list(path)
        self.line = line


def _number(text: str) -> object:
    digits = text.replace("_", "")
    if integer := INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[1] else 0)
    return float(digits) if FLOAT.fullmatch(digits) else text


def _mapping(items: list[Any]) -> dict[object, object]:
    keys, values = items[::2], items[1::2]
    if "<<" in keys:
        merge = keys.index("<<")
        del keys[merge]
        merged = values.pop(merge)
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise DocumentError("<< needs a mapping to merge")
            keys += other.keys()
            values += other.values()
    try:
        mapping = dict(zip(keys, values))
    except TypeError:
        raise DocumentError("a key is a list or a mapping") from None
    if len(mapping) != len(keys):
        repeated = next(key for key in keys if mapping.pop(key, mapping) is mapping)
        raise DocumentError(f"the key {repeated} is repeated in the mapping that starts here")
    return mapping


def parse(data: bytes) -> object:
    """The first document; what follows it is never looked at."""
    try:
        return _build(yaml.CSafeLoader(data))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DocumentError(str(error.problem), line=line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise DocumentError(f"it isn't UTF-8 text ({str(error).splitlines()[0]})") from None


def _build(parser: Any) -> object:  # noqa: C901 - one loop, since a call per event would double the time
    scalar, alias, mapping_end = yaml.ScalarEvent, yaml.AliasEvent, yaml.MappingEndEvent
    starts, sequence_end = (yaml.MappingStartEvent, yaml.SequenceStartEvent), yaml.SequenceEndEvent
    root: list[object] = []
    items, count = root, 0
    enclosing: list[tuple[list[object], Any, int]] = []
    anchors: dict[str, tuple[object, int]] = {}
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is scalar:
            value = event.value
            if event.implicit[0] or event.tag in TYPED_TAGS:
                value = _number(value) if value[:1] in NUMBER_STARTS else WORDS.get(value, value)
            items.append(value)
            count += 1
            if event.anchor:
                anchors[event.anchor] = value, 1
            if enclosing and count <= MAX_VALUES:
                continue
        elif kind in starts:
            enclosing.append((items, event, count))
            items = []
            count += 1
            if len(enclosing) > MAX_DEPTH:
                raise DocumentError(f"it nests deeper than {MAX_DEPTH} levels", line=event.start_mark.line + 1)
        elif kind is mapping_end or kind is sequence_end:
            outer, start, count_before = enclosing.pop()
            try:
                outer.append(_mapping(items) if kind is mapping_end else items)
            except DocumentError as error:
                error.line = start.start_mark.line + 1
                raise
            items = outer
            if start.anchor:
                anchors[start.anchor] = outer[-1], count - count_before
        elif kind is alias:
            if event.anchor not in anchors:
                raise DocumentError(f"the alias *{event.anchor} has no anchor", line=event.start_mark.line + 1)
            value, size = anchors[event.anchor]
            items.append(value)
            count += size
        if count > MAX_VALUES:
            raise DocumentError(f"it expands to more than {MAX_VALUES} values", line=event.start_mark.line + 1)
        if root:
            return root[0]
    return None


def line_of(data: bytes, path: list[str | int]) -> int:
    """The line of the field at `path`, or of the nearest one above it. Only errors pay for this second reading."""
    try:
        node = next(yaml.compose_all(data, yaml.CSafeLoader), None)
    except yaml.YAMLError:
        return 1
    line = 0
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            marker = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            pairs = (pair for pair in node.value if str(pair[0].value).lower() == str(step).lower())
            marker, node = next(pairs, (None, None))
        else:
            break
        line = marker.start_mark.line if marker else line
    return line + 1
