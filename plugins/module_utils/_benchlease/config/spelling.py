"""Names that were probably meant to be known ones."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

LIKENESS = 0.8  # A slip of one letter in five.


def closest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), known, 1, LIKENESS)), None)


def misspelled_variables(names: Iterable[str], prefix: str, variables: list[str]) -> dict[str, str]:
    """The near misses of a role's `variables`, which all start with `prefix`, each with the one that was meant."""
    options, found = [variable.removeprefix(prefix) for variable in variables], {}
    for name in sorted(set(names) - set(variables)):
        if meant := _option_meant(name.lower().replace("-", "_"), prefix, options):
            found[name] = prefix + meant
    return found


def _option_meant(name: str, prefix: str, options: list[str]) -> str | None:
    if not name.startswith(prefix):  # The slip may be in the prefix.
        return next((x for x in options if name.endswith(x) and closest(name.removesuffix(x), [prefix])), None)
    rest = name.removeprefix(prefix)
    # A word added to a known name, as in lease_confine_targets_lab, makes a variable of the user's own.
    is_own = any(rest.removeprefix(option).startswith("_") and rest[len(option) + 1 :] for option in options)
    return None if is_own else closest(rest, options)
