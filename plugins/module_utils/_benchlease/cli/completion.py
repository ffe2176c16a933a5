"""What the shell offers on Tab."""

from __future__ import annotations

import os

from ..config import locations, stored
from . import output
from .verbs import ARGUMENTS, EVERYWHERE, FORMATS, VERBS, named_by, spellings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..client.connection import Connection
    from .verbs import Actions


def candidates(words: list[str], current: str) -> list[str]:
    """`words` are those between the command's name and the `current` one. None leaves it to the shell."""
    name = named_by(words)
    if not name:
        verbs = [verb.split() for verb in VERBS]
        return [verb[len(words)] for verb in verbs if verb[: len(words)] == words and len(verb) > len(words)]
    if "--" in words:
        return []
    takes, targets = (*VERBS[name].takes, *EVERYWHERE), stored.targets_in(locations.in_use())
    if words[-1] == "--tag":
        return [tag for target in targets.values() for tag in target["tags"]]
    if words[-1] in ("--target", "--lease"):
        return list(targets)
    if words[-1] == "--format":
        return list(FORMATS)
    if any(words[-1] in spellings(key) and "metavar" in ARGUMENTS[key] for key in takes if key[0] == "-"):
        return []
    if current.startswith("-"):
        return [spellings(key)[0] for key in takes if key[0] == "-"]
    return list(targets) if {"targets", "[targets]"} & set(takes) else []


def complete() -> int:
    line = os.environ.get("COMP_LINE", "")
    line = line[: int(os.environ.get("COMP_POINT", len(line)))]
    *words, current = (line + "\0").split()[1:] or ["\0"]
    current = current.rstrip("\0")
    for word in sorted({word for word in candidates(words, current) if word.startswith(current)}):
        output.say(word)
    return 0


def _set_up(options: Namespace, _: Connection) -> None:
    from ..install.manifest import COMPLETION_TEXT

    for_zsh = '[ -z "$ZSH_VERSION" ] || { autoload -U bashcompinit; bashcompinit; }'
    output.result(options, f"{for_zsh}; {COMPLETION_TEXT.strip()}", output.say)


ACTIONS: Actions = {"completion": _set_up}
