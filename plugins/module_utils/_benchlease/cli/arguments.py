"""The command line."""

from __future__ import annotations

import argparse
import os
import re

from .. import durations
from ..errors import BenchleaseError
from ..protocol import requests
from ..version import VERSION
from . import output
from .verbs import ARGUMENTS, EVERYWHERE, NEED_A_COMMAND, TAKE_A_COMMAND, VERBS, named_by, spellings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

OVERVIEW = """usage: benchlease VERB ...

Lease lab hardware. While you hold it, the kernel refuses everyone else.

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


def _duration(text: str) -> int:
    try:
        return durations.seconds_in(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _size(text: str) -> int:
    if not (parts := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} isn't a size, such as 512m or 32g")
    return round(float(parts[1]) * (1 << 10 * " kmgt".index(parts[2] or " ")))


def _layout(prog: str) -> argparse.HelpFormatter:
    """With a width, since argparse would import shutil to find one."""
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=30, width=100)


def _parser(name: str) -> _Parser:
    verb = VERBS[name]
    examples = "".join(f"\n  benchlease {example}" for example in verb.examples)
    operands = [
        {"[targets]": "[TARGET ...]", "targets": "TARGET ...", "users": "USER ...", "names": "NAME ..."}.get(
            key, key.upper()
        )
        for key in verb.takes
    ]
    usage = ["%(prog)s", *(word for word in operands if word[0] != "-"), "[options]"]
    usage += ["-- COMMAND ..." if name in NEED_A_COMMAND else "[-- COMMAND ...]"] * (name in TAKE_A_COMMAND)
    parser = _Parser(
        f"benchlease {name}",
        " ".join(usage),
        verb.summary,
        f"examples:{examples}",
        allow_abbrev=False,
        formatter_class=_layout,
    )
    for key in (*verb.takes, *EVERYWHERE):
        settings = dict(ARGUMENTS[key])
        if isinstance(settings.get("type"), str):
            settings["type"] = {"duration": _duration, "size": _size}[settings["type"]]
        parser.add_argument(*spellings(key), **settings)
    return parser


def parse(words: list[str], command: list[str]) -> argparse.Namespace:
    """`command` is what followed `--`."""
    words = [*words[1:], "--help"] if words[:1] == ["help"] else words
    name = named_by(words) or _explain_verbs(words)
    parser = _parser(name)
    if name in NEED_A_COMMAND and not command and not {"-h", "--help"} & set(words):
        parser.error("no command: put it after --")
    if command and name not in TAKE_A_COMMAND:
        parser.error(f"`{name}` takes no command")
    if name == "shell":
        command = [os.environ.get("SHELL") or "/bin/sh"]
    known = argparse.Namespace(verb=name, family=VERBS[name].family, command=command)
    options = parser.parse_intermixed_args(words[len(name.split()) :], known)
    if "tag" in options:
        options.wait = options.wait or bool(options.timeout)
        options.tag = ",".join(filter(None, options.tag))
    if "preempt" in options:
        _check_wish(parser, options)
    options.query = options.query and output.compiled(options.query)  # Ahead of anything that can't be taken back.
    options.json = options.json or bool(options.query)
    return options


def _check_wish(parser: _Parser, options: argparse.Namespace) -> None:
    if vars(options).get("join") and (options.tag or options.wait or options.evict or options.preempt):
        parser.error("--join takes no new lease, so it goes with none of --tag, --wait, --evict and --preempt")
    kind = requests.Acquire if options.verb == "acquire" else requests.Run
    try:
        kind(targets=options.targets, tag=options.tag, count=options.count, preempt=options.preempt, now=options.now)
    except BenchleaseError as error:
        parser.error(error.msg)


def _explain_verbs(words: list[str]) -> NoReturn:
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
