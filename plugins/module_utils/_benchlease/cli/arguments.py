"""From the command line to a verb's options."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..protocol import requests
from . import output
from .verbs import ARGUMENTS, EVERYWHERE, NEED_A_COMMAND, TAKE_A_COMMAND, VERBS, named_by, spellings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any
else:

    class Namespace:
        def __init__(self, **values):
            vars(self).update(values)

        def __contains__(self, name):
            return name in vars(self)


def _destination(key: str) -> str:
    return str(ARGUMENTS[key].get("dest") or spellings(key)[0].lstrip("-").replace("-", "_"))


def plain(name: str, words: list[str]) -> dict[str, Any]:
    """Each option's value, as argparse would have it. Importing that would add half to a command's time.

    Raises a LookupError or a ValueError for all that is wrong or unusual.
    """
    takes = (*VERBS[name].takes, *EVERYWHERE)
    keys = {spelling: key for key in takes if key[0] == "-" for spelling in spellings(key)}
    values = {_destination(key): ARGUMENTS[key].get("default", False) for key in keys.values()}
    operands, left = [], words[::-1]
    while left:
        if not (word := left.pop()).startswith("-"):
            operands.append(word)
            continue
        spelling, has_value, text = word.partition("=") if word.startswith("--") else (word, "", "")
        settings, destination = ARGUMENTS[keys[spelling]], _destination(keys[spelling])
        if settings.get("action") == "store_true" and not has_value:
            values[destination] = True
            continue
        text = text if has_value else left.pop()
        value = settings.get("type", str)(text)
        if "metavar" not in settings or text.startswith("-") or value not in settings.get("choices", [value]):
            raise ValueError(word)
        values[destination] = [*values[destination], value] if settings.get("action") == "append" else value
    for key in (key for key in takes if key[0] != "-"):
        values[_destination(key)] = _operand(ARGUMENTS[key].get("nargs"), operands)
    if operands:
        raise ValueError(operands)
    return values


def _operand(count: str | None, operands: list[str]) -> object:
    """Takes it from the start of the list."""
    if count in ("*", "+"):
        return [operands.pop(0) for _ in range(len(operands) or count == "+")]
    return operands.pop(0) if operands or not count else None


def _wrong(name: str, problem: str) -> BenchleaseError:
    return BenchleaseError("usage", problem, f"See: benchlease {name} --help")


def parse(words: list[str], command: list[str]) -> Namespace:
    """`command` is what followed `--`."""
    words = [*words[1:], "--help"] if words[:1] == ["help"] else words
    if not (name := named_by(words)):
        from .usage import explain_verbs

        explain_verbs(words)
    if name in NEED_A_COMMAND and not command and not {"-h", "--help"} & set(words):
        raise _wrong(name, "no command: put it after --")
    if command and name not in TAKE_A_COMMAND:
        raise _wrong(name, f"`{name}` takes no command")
    if name == "shell":
        command = [os.environ.get("SHELL") or "/bin/sh"]
    try:
        values = plain(name, rest := words[len(name.split()) :])
    except (LookupError, ValueError):
        from .usage import parser

        values = vars(parser(name).parse_intermixed_args(rest))
    options = Namespace(verb=name, family=VERBS[name].family, command=command, **values)
    if "tag" in options:
        options.wait = options.wait or bool(options.timeout)
        options.tag = ",".join(filter(None, options.tag))
    if "preempt" in options:
        _check_wish(options)
    options.query = options.query and output.compiled(options.query)  # Ahead of anything that can't be taken back.
    options.json = options.json or bool(options.query)
    return options


def _check_wish(options: Namespace) -> None:
    if vars(options).get("join") and (options.tag or options.wait or options.evict or options.preempt):
        raise _wrong(
            options.verb, "--join takes no new lease, so it goes with none of --tag, --wait, --evict and --preempt"
        )
    kind = requests.Acquire if options.verb == "acquire" else requests.Run
    try:
        kind(targets=options.targets, tag=options.tag, count=options.count, preempt=options.preempt, now=options.now)
    except BenchleaseError as error:
        raise _wrong(options.verb, error.msg) from None
