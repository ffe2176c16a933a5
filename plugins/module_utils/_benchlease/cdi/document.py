"""YAML to plain values, as the daemon's Go parser reads it.

`yaml.safe_load` won't do: it reads the MIG name 1:0 as 60, takes repeated keys, and has no limits.
"""

from __future__ import annotations

import math
import re

import yaml

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 32
MAX_VALUES = 500_000  # With aliases expanded.


class MergeKey(str):
    """`<<` without quotes."""


WORDS: dict[str, object] = {
    spelling: meaning
    for meaning, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
WORDS.update({"": None, "<<": MergeKey("<<")})
NUMBER_STARTS = frozenset("+-.0123456789")
NUMBER_ENDS = frozenset("._0123456789abcdefABCDEF")
INTEGER = re.compile(
    r"[-+]?(?:(0[0-7]{1,22})|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|0|[1-9][0-9]{0,19})"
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
        number = int(digits, 8 if integer[1] else 0)
        return number if -(2**63) <= number < 2**64 else float(number)
    return float(digits) if FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _mapping(items: list[Any], may_override: bool) -> dict[object, object]:
    keys, values = items[::2], items[1::2]
    inherited: dict[object, object] = {}
    if "<<" in keys and isinstance(keys[keys.index("<<")], MergeKey):
        merge = keys.index("<<")
        del keys[merge]
        merged = values.pop(merge)
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise DocumentError("<< needs a mapping to merge")
            if may_override:
                inherited.update((key, value) for key, value in other.items() if key not in inherited)
            else:
                keys += other.keys()
                values += other.values()
    try:
        mapping = dict(zip(keys, values))
    except TypeError:
        raise DocumentError("a key is a list or a mapping") from None
    if len(mapping) != len(keys):
        repeated = next(key for key in keys if mapping.pop(key, mapping) is mapping)
        raise DocumentError(f"the key {repeated} is repeated in the mapping that starts here")
    return {**inherited, **mapping} if inherited else mapping


def parse(data: bytes) -> object:
    """The first document of a spec; what follows it is never looked at."""
    if b"\\/" in data:
        # Go's parser has no escaped slash. Neither has an escaped "?", so this fails wherever Go's would.
        _parse(data.replace(b"\\/", b"\\?"), is_spec=True)
    return _parse(data, is_spec=True)


def parse_settings(data: bytes) -> object:
    """As Ansible reads variables: a key overrides one that `<<` brings, and there is only one document."""
    return _parse(data, is_spec=False)


def _parse(data: bytes, is_spec: bool) -> object:
    try:
        parser = yaml.CSafeLoader(data)
        value = _build(parser, is_spec)
        while not is_spec and (event := parser.get_event()):
            if isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                raise DocumentError("a second document starts here; take out the --- above", line=_line(event))
        return value
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        text = b"".join(data.splitlines()[line - 1 : line])[:80].decode(errors="replace")
        raise DocumentError(f"{error.problem}, in {text!r}", line=line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise DocumentError(f"it isn't UTF-8 text ({str(error).splitlines()[0]})") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _build(parser: Any, is_spec: bool) -> object:  # noqa: C901 - one loop, since a call per event would double the time
    scalar, alias, mapping_end = yaml.ScalarEvent, yaml.AliasEvent, yaml.MappingEndEvent
    starts, sequence_end = (yaml.MappingStartEvent, yaml.SequenceStartEvent), yaml.SequenceEndEvent
    root: list[object] = []
    items, count = root, 0  # Values are counted as their list or mapping ends.
    enclosing: list[tuple[list[object], Any, int]] = []
    anchors: dict[str, tuple[object, int]] = {}
    next_event = parser.get_event
    while event := next_event():
        kind = type(event)
        if kind is scalar:
            value = event.value
            may_be_typed = value in WORDS or (value[0] in NUMBER_STARTS and value[-1] in NUMBER_ENDS)
            if may_be_typed and (event.implicit[0] or event.tag in TYPED_TAGS):
                value = WORDS[value] if value in WORDS else _number(value)
            items.append(value)
            if event.anchor:
                anchors[event.anchor] = value, 0
            continue
        if kind in starts:
            enclosing.append((items, event, count))
            items = []
            if len(enclosing) > MAX_DEPTH:
                raise DocumentError(f"it nests deeper than {MAX_DEPTH} levels", line=_line(event))
            continue
        if kind is mapping_end or kind is sequence_end:
            outer, start, count_before = enclosing.pop()
            count += len(items)
            try:
                outer.append(_mapping(items, not is_spec) if kind is mapping_end else items)
            except DocumentError as error:
                error.line = _line(start)
                raise
            items = outer
            if start.anchor:
                anchors[start.anchor] = outer[-1], count - count_before
        elif kind is alias:
            if event.anchor not in anchors:
                raise DocumentError(f"the alias *{event.anchor} has no anchor", line=_line(event))
            value, size = anchors[event.anchor]
            items.append(value)
            count += size
        elif kind is yaml.DocumentStartEvent and is_spec and event.version not in (None, (1, 1)):
            raise DocumentError("the daemon reads only YAML 1.1; remove the %YAML line", line=_line(event))
        if count > MAX_VALUES:
            raise DocumentError(f"it expands to more than {MAX_VALUES} values", line=_line(event))
        if root:
            return root[0]
    return None


class Place:
    """A field of a file. Finding its line takes a second reading, so that waits until a message needs it."""

    def __init__(self, file: str, data: bytes, path: tuple[str | int, ...]) -> None:
        self.file = file
        self._data = data
        self._path = path

    def below(self, *steps: str | int) -> Place:
        return Place(self.file, self._data, (*self._path, *steps))

    def in_file(self) -> str:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in self._path)[1:]
        return f"line {_line_of(self._data, self._path)}" + (f", {field}" if field else "")

    def __str__(self) -> str:
        return f"{self.file} ({self.in_file()})"


def _line_of(data: bytes, path: tuple[str | int, ...]) -> int:
    """Of the field, or of the nearest one above it that is written out."""
    try:
        node = next(yaml.compose_all(data, yaml.CSafeLoader), None)
    except yaml.YAMLError:
        return 1
    line = 0
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            marker = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            pairs = (pair for pair in node.value if str(pair[0].value).lower() == str(step).lower())
            # Of a key in several cases, the last in sorted order is the one that counts.
            marker, node = max(pairs, key=lambda pair: pair[0].value, default=(None, None))
        else:
            break
        line = marker.start_mark.line if marker else line
    return line + 1
