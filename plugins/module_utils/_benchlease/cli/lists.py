"""The verbs that list things."""

from __future__ import annotations

from ..client import tables
from ..config import stored
from ..protocol import limits, requests
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any

    from ..client.connection import Bench, Connection
    from ..protocol import replies
    from .verbs import Actions


USUAL_ENTRIES = 30


def _say_conflicts(reply: replies.Conflicts) -> None:
    rows = [
        [x["target"], x["path"], x["pid"], x["process"], x["user"], x["unit"], "yes" if x["in_lease"] else "no"]
        for x in reply["conflicts"]
    ]
    if rows:
        output.table(("TARGET", "PATH", "PID", "PROCESS", "USER", "UNIT", "IN LEASE"), rows)
    else:
        output.note("no process has these devices open")


def _conflicts(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Conflicts(targets=options.targets))
    output.result(options, reply, _say_conflicts)
    if reply["only_own"]:
        output.note("without the root helper, only your own processes can be seen")


def _event_row(event: replies.Event) -> list[object]:
    who = f"{event['user']} ({event['label']})" if event["label"] else event["user"] or event["by"]
    by = f"by {event['by']}" if event["by"] not in (None, event["user"] or event["by"]) else ""
    detail = ": ".join(filter(None, (by, event["detail"]))) or event["purpose"]
    return [event["time"], event["event"], event["lease"], ",".join(event["targets"]), who, detail]


def _log(options: Namespace, bench: Bench) -> None:
    usual = limits.MAX_HISTORY if options.since else USUAL_ENTRIES
    pages, left, before = [], usual if options.limit is None else options.limit, 0
    while True:
        page = bench.ask(
            requests.Log(targets=options.targets, user=options.by, limit=left, since=options.since, before=before)
        )
        pages.append(page["log"])
        if not ((left := left - len(page["log"])) and (before := page["before"])):
            break
    reply = {"log": [event for page in reversed(pages) for event in page]}
    header = ("TIME", "EVENT", "LEASE", "TARGETS", "USER", "DETAIL")
    output.result(options, reply, lambda _: output.table(header, list(map(_event_row, reply["log"]))))


def say_usage(_: Namespace, reply: replies.Usage) -> None:
    output.say(f"since {reply['since']}")
    for heading, rows in (("USER", reply["users"]), ("TARGET", reply["targets"])):
        output.say("")
        output.table((heading, *tables.USAGE_COLUMNS), list(map(tables.usage_row, rows)))


def usage_request(options: Namespace) -> requests.Usage:
    return requests.Usage(since=options.since or requests.USUAL_PERIOD)


def _usage(options: Namespace, bench: Bench) -> None:
    output.result(options, bench.ask(usage_request(options)), lambda reply: say_usage(options, reply))


def survey(keeper: Connection) -> dict[str, Any]:
    from ..install import cables

    return cables.survey(stored.targets_in(keeper.places))


def say_cables(options: Namespace, found: dict[str, Any]) -> None:
    from ..install import cables

    if not options.yaml:
        columns = ("port", "id", "serial", "probe", "product")
        rows = [[*(c[key] for key in columns), ",".join(c["targets"]), " ".join(c["nodes"])] for c in found["cables"]]
        output.table([*map(str.upper, columns), "TARGET", "NODES"], rows)
        output.say("")
    for line in cables.as_yaml(found["targets"]):
        output.say(line)


def _cables(options: Namespace, keeper: Connection) -> None:
    output.result(options, survey(keeper), lambda found: say_cables(options, found))


ACTIONS: Actions = {"conflicts": _conflicts, "log": _log, "usage": _usage, "cables": _cables}
