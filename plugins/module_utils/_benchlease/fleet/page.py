"""Benches as one HTML page, which loads nothing and runs nothing."""

from __future__ import annotations

import html
import time

from ..client import tables
from ..durations import timestamp
from ..errors import printable
from . import overview

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..protocol.replies import Denial, UsageRow
    from .overview import Overview

HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Benches</title>
<style>
:root { color-scheme: light dark; --line: #8884; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin: 0 } h2 { margin: 2rem 0 .4rem; font-size: 1.15rem } p { margin: .2rem 0; opacity: .75 }
ul { display: flex; flex-wrap: wrap; gap: .6rem; margin: 1rem 0; padding: 0; list-style: none }
li { min-width: 6rem; padding: .5rem .9rem; border: 1px solid var(--line); border-radius: .4rem }
li b { display: block; font-size: 1.6rem }
section { overflow-x: auto } table { width: 100%; border-collapse: collapse }
th, td { padding: .25rem 1rem .25rem 0; text-align: left; vertical-align: baseline; white-space: nowrap }
th { font-size: .75rem; letter-spacing: .04em; opacity: .75 } tbody { border-top: 1px solid var(--line) }
td:first-child { font-weight: 600 }
td:last-child { width: 100%; min-width: 16rem; white-space: normal; overflow-wrap: anywhere }
meter { width: 10rem; vertical-align: middle }
span { padding: .05rem .45rem; border-radius: .6rem }
.good { background: #2a73 } .busy { background: #e904 } .bad { background: #e334; font-weight: 600 }
</style>
"""
MARKED_COLUMNS = ("MODE", "STATE", "HARDWARE")
TONES = {
    "free": "good",
    **dict.fromkeys(("leased", "drained"), "busy"),
    **dict.fromkeys(("advisory", "unguarded", "unreachable", "failed", "absent", "partly absent", "stand-in"), "bad"),
}


def _cell(column: str, value: object) -> str:
    text = html.escape(printable("" if value is None else str(value))).encode("ascii", "xmlcharrefreplace").decode()
    if column == "SHARE":
        return f'<td><meter max="100" value="{text[:-1]}"></meter> {text}'
    is_marked = column in MARKED_COLUMNS and text in TONES
    return f'<td><span class="{TONES[text]}">{text}</span>' if is_marked else f"<td>{text}"


def _section(title: str, columns: Sequence[str], groups: list[list[list[object]]], if_empty: str) -> str:
    """A group is one bench's rows, of which only the first names it."""
    bodies = [
        "<tbody>" + "\n".join("<tr>" + "".join(map(_cell, columns, row)) for row in (first, *map(_unnamed, rest)))
        for first, *rest in filter(None, groups)
    ]
    table = "\n".join(["<table><thead><tr>" + "".join(f"<th>{name}" for name in columns), *bodies, "</table>"])
    return f"<h2>{title}</h2>\n<section>{table if bodies else f'<p>{if_empty}</p>'}</section>\n"


def _unnamed(row: list[object]) -> list[object]:
    return ["", *row[1:]]


def _totals(benches: list[Overview]) -> str:
    states = [target["state"] for bench in benches for target in bench["targets"]]
    troubles = [found[0] for found in map(overview.trouble, benches) if found]
    counts: dict[str, int] = {
        "bench" if len(benches) == 1 else "benches": len(benches),
        **{state: states.count(state) for state in tables.STATES},
        "waiting": sum(len(bench["queue"]) for bench in benches),
        **{word: troubles.count(word) for word in ("unguarded", "unreachable", "failed") if word in troubles},
    }
    items = (f'<li class="{"bad" * (word in troubles)}"><b>{count}</b> {word}' for word, count in counts.items())
    return f"<ul>{''.join(items)}</ul>\n"


def _denial_row(bench: Overview, denial: Denial) -> list[object]:
    process = f"{denial['process']} (pid {denial['pid']})" if denial["process"] else ""
    fields = denial["time"], denial["count"], denial["target"], denial["user"], process
    return [bench["host"], *fields, f"{denial['path']}: {denial['cause']}"]


def _usage(title: str, column: str, by_host: dict[str, list[UsageRow]]) -> str:
    groups = [[[host, *tables.usage_row(row)] for row in rows if row["leases"]] for host, rows in by_host.items()]
    return _section(title, ("BENCH", column, *tables.USAGE_COLUMNS), groups, "Nothing was leased.")


def as_html(benches: list[Overview]) -> str:
    troubles: list[list[list[object]]] = [[[b["host"], *found]] for b in benches if (found := overview.trouble(b))]
    targets = [overview.rows(bench) for bench in benches if not bench["error"]]
    queues: list[list[list[object]]] = [[[b["host"], *row] for row in tables.queue_rows(b["queue"])] for b in benches]
    denials = [[_denial_row(bench, denial) for denial in bench.get("denials", ())] for bench in benches]
    counted = [bench for bench in benches if "usage" in bench]
    denial_columns = ("BENCH", "LAST", "TIMES", "TARGET", "USER", "PROCESS", "CAUSE")
    return "".join(
        [
            f"{HEAD}<h1>Benches</h1>\n<p>As of {timestamp(time.time())}</p>\n{_totals(benches)}",
            _section("Unguarded or unreachable", ("BENCH", "STATE", "CAUSE"), troubles, "None."),
            _section("Queues", ("BENCH", *tables.QUEUE_COLUMNS), queues, "Nobody waits."),
            _section("Targets and holders", overview.COLUMNS, targets, "No bench has answered."),
            _usage("Use by user, in the last 7 days", "USER", {b["host"]: b["usage"]["users"] for b in counted}),
            _usage("Use by target", "TARGET", {b["host"]: b["usage"]["targets"] for b in counted}),
            _section("Recent denials", denial_columns, denials, "None is on record."),
            "</html>",
        ]
    )
