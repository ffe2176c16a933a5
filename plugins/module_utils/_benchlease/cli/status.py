"""`benchlease status`, of one bench or of several, in each format."""

from __future__ import annotations

import os

from ..client import tables
from ..errors import BenchleaseError
from ..protocol import requests
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..client.connection import Connection
    from ..fleet.overview import Overview
    from ..protocol import replies
    from .verbs import Actions


def _say_bench(reply: replies.Status) -> None:
    output.say(output.mode_line(reply))
    output.table(tables.TARGET_COLUMNS, list(map(tables.target_row, reply["targets"])))
    if reply["queue"]:
        output.say("")
        output.table(tables.QUEUE_COLUMNS, tables.queue_rows(reply["queue"]))
    output.note_tip(reply)


def _say_benches(style: str, benches: list[Overview]) -> None:
    if style == "html":
        from ..fleet.page import as_html

        output.emit(as_html(benches))
    elif style == "prometheus":
        from ..fleet.metrics import as_text

        output.emit(as_text(benches))
    else:
        from ..fleet import overview

        output.table(overview.COLUMNS, overview.all_rows(benches))


def _question(options: Namespace, targets: list[str]) -> requests.Request[replies.Status]:
    if options.json and options.format != "table":
        raise BenchleaseError("usage", f"--format {options.format} isn't JSON", "Leave out --format, or --json.")
    if options.format == "html":  # The page has denials and usage.
        return requests.Why(targets=targets, since=requests.USUAL_PERIOD)
    return requests.Status(targets=targets)


def _status(options: Namespace, keeper: Connection) -> None:
    reply = keeper.ask(_question(options, options.targets))
    if options.format == "table":
        output.result(options, reply, _say_bench)
    else:
        from ..fleet.overview import entry

        _say_benches(options.format, [entry(os.uname().nodename, reply)])


def of_fleet(options: Namespace, hosts: list[str]) -> int:
    from ..client import remote
    from ..fleet import overview

    benches = [overview.entry(*item) for item in remote.ask_each(hosts, _question(options, [])).items()]
    shown = overview.narrowed(benches, options.targets)
    output.result(options, {"benches": shown}, lambda _: _say_benches(options.format, shown))
    return int(all(bench["error"] for bench in benches))


ACTIONS: Actions = {"status": _status}
