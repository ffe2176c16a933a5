"""Single values of the settings, as people type them. Each reader takes the field's name, for its errors."""

from __future__ import annotations

import re
import reprlib
from unicodedata import normalize

from .. import durations
from ..errors import BenchleaseError
from .spelling import closest

COMMAS, COMMAS_OR_SPACES = r"[,;\n]", r"[,;\s]"
# Nothing here can end or escape the quotes that a name gets in sudoers.
ACCOUNT = r"%?\w(?:[\w.@$ +\\-]{0,254}[\w.@$-])?"
# Ansible's words for a boolean.
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}


def invalid(field: str, problem: str, hint: str) -> BenchleaseError:
    return BenchleaseError("invalid_config", f"{field}: {problem}", hint)


def shown(value: object) -> str:
    """Cut short, since YAML's aliases can make a value of any size."""
    if value is None:
        return "an empty value"
    return repr(value[:200]) if isinstance(value, str) else reprlib.repr(value)


def text(field: str, value: object, pattern: str, expected: str) -> str:
    if value is not None and not isinstance(value, (str, list, dict)):
        hint = "Put it in quotes: without them, YAML may have changed it, as it turns 0123 into 83."
        raise invalid(field, f"YAML read this as {shown(value)}, not as text", hint)
    if not isinstance(value, str) or not re.fullmatch(pattern, value.strip()):
        raise invalid(field, f"{shown(value)} isn't valid", f"Give {expected}.")
    return value.strip()


def items(value: object, separators: str = "") -> list[object]:
    """A list's items. One item may stand for a list of one, and a text for all that it has between `separators`."""
    found: list[object] = []
    for item in value if isinstance(value, list) else [] if value is None else [value]:
        parts = re.split(separators, item) if separators and isinstance(item, str) else []
        found += [part for part in parts if part.strip()] or [item]
    return found


def comparable(tag: str) -> str:
    """The same in any letter case, and however its accents are encoded."""
    return normalize("NFC", tag).lower()


def flag(field: str, value: object) -> bool:
    word = str(value).strip().lower() if isinstance(value, (str, int)) else ""
    if word not in FLAGS:
        raise invalid(field, f"{shown(value)} isn't valid", "Give true or false.")
    return FLAGS[word]


def duration(field: str, value: object, hint: str) -> int | None:
    """In seconds, or None where it is left out."""
    try:
        return None if value in (None, "") else durations.seconds_in(value)
    except ValueError as error:
        raise invalid(field, str(error), hint) from None


def grace(field: str, value: object) -> int | None:
    """Unlike other durations, it can be 0."""
    if re.fullmatch(r"0+ ?[a-z]*", str(value).strip().lower()):
        return 0
    return duration(field, value, "Give the time from SIGTERM to SIGKILL, or 0 to kill at once.")


def mapping(field: str, value: object, keys: list[str]) -> dict[str, object]:
    hint = f"Use the keys {', '.join(keys)}."
    if not isinstance(value, dict) or not value:
        raise invalid(field, f"expected keys and values, not {shown(value)}", hint)
    for key in value:
        if key not in keys:
            meant = closest(str(key), keys)
            raise invalid(field, f"unknown key {shown(key)}", f"Did you mean {meant}?" if meant else hint)
    return value


def accounts(field: str, names: object) -> list[str]:
    return sorted(
        {text(field, name, ACCOUNT, "a user's name, or % and a group's name") for name in items(names, COMMAS)}
    )
