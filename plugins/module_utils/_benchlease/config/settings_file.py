"""The file of `confine install --config`: the module's options, or a host's variables for the role."""

from __future__ import annotations

import json
import re
from typing import Any

from .. import libraries
from ..cdi import files
from . import settings, spelling, values

MAX_MEBIBYTES = 4
ROLE_PREFIX = "lease_confine_"
HINT = f"Use the keys {', '.join(settings.DEFAULTS)}. `benchlease cables --yaml` prints a start."
# YAML would take these for part of a key, and then complain of some other line, or of none.
SLIPS = {
    rb"(?m)(?:^[ -]*|:)\xc2\xa0": "has a no-break space where a plain one belongs",
    rb"(?m)^[ \t]*(?://|/\*)": "has a comment that neither JSON nor YAML takes; YAML's start with #",
}


def options_in(path: str) -> dict[str, Any]:
    try:
        given = _parsed(files.read(path, MAX_MEBIBYTES))
    except (ValueError, RecursionError) as error:
        raise values.invalid(path, str(error), HINT) from None
    is_for_role = isinstance(given, dict) and any(str(key).startswith(ROLE_PREFIX) for key in given)
    options = values.mapping(path, _unprefixed(path, given) if is_for_role else given, list(settings.DEFAULTS))
    _check_texts(path, options)
    return options


def _check_texts(path: str, options: object) -> None:
    pending, room = [options], MAX_MEBIBYTES << 20
    for value in pending:
        if isinstance(value, (dict, list)):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            if (room := room - len(value)) < 0:
                raise values.invalid(path, f"its aliases expand to more than {MAX_MEBIBYTES} MiB", "Use fewer.")
            if "{{" in value or "{%" in value:
                problem = f"{values.shown(value)} is a template, which only Ansible fills in"
                raise values.invalid(path, problem, "Write its value.")


def _unprefixed(path: str, variables: Any) -> dict[str, Any]:
    """The role's own. A host has other variables too, but none that could be taken for one of these."""
    names, known = list(map(str, variables)), [ROLE_PREFIX + option for option in settings.DEFAULTS]
    ours = [name for name in names if name.startswith(ROLE_PREFIX)]
    for name, meant in spelling.misspelled_variables(names, ROLE_PREFIX, known).items():
        raise values.invalid(path, f"unknown key {name!r}", f"Did you mean {meant}?")
    for name in names:
        if name in (*settings.DEFAULTS, "target"):
            hint = f"Start every setting with {ROLE_PREFIX}, or none."
            raise values.invalid(path, f"{ours[0]} has the role's prefix, and {name} doesn't", hint)
    return {name.removeprefix(ROLE_PREFIX): variables[name] for name in ours}


def _parsed(content: bytes) -> object:
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeError):
        libraries.add_to_path()
    for pattern, problem in SLIPS.items():
        if slip := re.search(pattern, re.sub(rb"(?m)(?:^| )#.*", b"", content)):
            raise ValueError(f"line {len(slip.string[: slip.end()].splitlines())} {problem}")
    try:
        from ..cdi import document  # Unlike yaml.safe_load, it has limits, and refuses a key that is given twice.
    except ImportError:
        raise ValueError("it isn't JSON, and YAML needs python3-yaml") from None
    try:
        return document.parse_settings(content)
    except document.DocumentError as error:
        raise ValueError(f"line {error.line}: {error.problem}" if error.line else error.problem) from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key} is repeated")
        found[key] = value
    return found
