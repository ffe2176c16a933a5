"""`benchlease status`, of one bench or of several, in each format."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..lease import rows
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..lease.client import Helper, Reply
    from .verbs import Actions


def _say_bench(reply: Reply) -> None:
    output.say(output.mode_line(reply))
    output.table(rows.TARGET_COLUMNS, list(map(rows.target_row, reply["targets"])))
    if reply["queue"]:
        output.say("")
        output.table(rows.QUEUE_COLUMNS, rows.queue_rows(reply["queue"]))
    output.note_tip(reply)


def _say_benches(style: str, benches: list[Reply]) -> None:
    if style == "html":
        from ..fleet.page import as_html

        output.emit(as_html(benches))
    elif style == "prometheus":
        from ..fleet.metrics import as_text

        output.emit(as_text(benches))
    else:
        from ..fleet import overview

        output.table(overview.COLUMNS, overview.all_rows(benches))


def _question(options: Namespace) -> str:
    if options.json and options.format != "table":
        raise BenchleaseError("usage", f"--format {options.format} isn't JSON", "Leave out --format, or --json.")
    return "why" if options.format == "html" else "status"  # With the denials.


def _status(options: Namespace, helper: Helper) -> None:
    reply = helper.ask(_question(options), targets=options.targets)
    if options.format == "table":
        output.result(options, reply, _say_bench)
    else:
        from ..fleet.overview import entry

        _say_benches(options.format, [entry(os.uname().nodename, reply)])


def of_fleet(options: Namespace, hosts: list[str]) -> int:
    from ..fleet import overview, remote

    question, connections = _question(options), list(map(remote.RemoteBench, hosts))
    try:
        answers = dict(remote.ask_all(connections, question))
    finally:
        remote.close(connections)
    benches = [overview.entry(connection.host, answers[connection]) for connection in connections]
    shown = overview.narrowed(benches, options.targets)
    output.result(options, {"benches": shown}, lambda _: _say_benches(options.format, shown))
    return int(all(bench["error"] for bench in benches))


ACTIONS: Actions = {"status": _status}
