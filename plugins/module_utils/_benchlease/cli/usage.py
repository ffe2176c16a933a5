"""The command's help, and argparse's word on a command line that isn't plain."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, NoReturn

from ..errors import BenchleaseError
from ..version import VERSION
from . import output
from .verbs import ARGUMENTS, EVERYWHERE, NEED_A_COMMAND, TAKE_A_COMMAND, VERBS, spellings

if TYPE_CHECKING:
    from collections.abc import Callable

OPERANDS = {"[targets]": "[TARGET ...]", "targets": "TARGET ...", "users": "USER ...", "names": "NAME ..."}
OVERVIEW = """usage: benchlease VERB ...

Lease lab hardware. While you hold a target (a board's cables, or a GPU), the kernel refuses everyone else.

verbs:
{verbs}
examples:
  benchlease run kv260 --purpose bring-up -- openocd -f board.cfg

  export BENCHLEASE_TOKEN=$(benchlease acquire kv260 --ttl 2h)
  benchlease run -- vivado
  benchlease release

For a verb's options: benchlease VERB --help
For the release: benchlease --version"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        lacks_dashes = message.startswith("unrecognized") and "-- COMMAND" in (self.usage or "")
        raise BenchleaseError(
            "usage", message, "A command comes after --. " * lacks_dashes + f"See: {self.prog} --help"
        )


def _with_its_own_words(convert: Callable[[str], object]) -> Callable[[str], object]:
    def converted(text: str) -> object:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert if convert in (int, float) else converted


def _layout(prog: str) -> argparse.HelpFormatter:
    """With a width, since argparse would import shutil to find one."""
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=30, width=100)


def parser(name: str) -> _Parser:
    verb = VERBS[name]
    examples = "".join(f"\n  benchlease {example}" for example in verb.examples)
    operands = [OPERANDS.get(key, key.upper()) for key in verb.takes]
    usage = ["%(prog)s", *(word for word in operands if word[0] != "-"), "[options]"]
    usage += ["-- COMMAND ..." if name in NEED_A_COMMAND else "[-- COMMAND ...]"] * (name in TAKE_A_COMMAND)
    made = _Parser(
        f"benchlease {name}",
        " ".join(usage),
        verb.summary,
        f"examples:{examples}",
        allow_abbrev=False,
        formatter_class=_layout,
    )
    for key in (*verb.takes, *EVERYWHERE):
        settings = dict(ARGUMENTS[key])
        if "type" in settings:
            settings["type"] = _with_its_own_words(settings["type"])
        made.add_argument(*spellings(key), **settings)
    return made


def explain_verbs(words: list[str]) -> NoReturn:
    if words == ["--version"]:
        output.emit(f"benchlease {VERSION}")
        raise SystemExit(0)
    if not words or {"-h", "--help"} & set(words):
        verbs = "".join(f"  {name:18}{verb.summary}\n" for name, verb in VERBS.items())
        output.emit(OVERVIEW.format(verbs=verbs))
        raise SystemExit(0)
    import difflib

    near = [name for name in VERBS if name.startswith(f"{words[0]} ")] or difflib.get_close_matches(words[0], VERBS, 1)
    hint = f"Did you mean {' or '.join(near)}?" if near else "See: benchlease --help"
    raise BenchleaseError("usage", f"there is no verb {' '.join(words[: 2 if len(near) > 1 else 1])!r}", hint)
