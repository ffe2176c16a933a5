"""The verbs that list things."""

from __future__ import annotations

from ..lease import config
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..lease.client import Helper, Reply
    from .verbs import Actions


def _say_conflicts(reply: Reply) -> None:
    columns = ("target", "path", "pid", "process", "user")
    rows = [[*(found[key] for key in columns), "yes" if found["in_lease"] else "no"] for found in reply["conflicts"]]
    if rows:
        output.table([*map(str.upper, columns), "IN LEASE"], rows)
    else:
        output.note("no process has these devices open")


def _conflicts(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("conflicts", targets=options.targets)
    output.result(options, reply, _say_conflicts)
    if reply["only_own"]:
        output.note("without the root helper, only your own processes can be seen")


def _event_row(event: Reply) -> list[object]:
    who = f"{event['user']} ({event['label']})" if event["label"] else event["user"] or event["by"]
    by = f"by {event['by']}" if event["by"] not in (None, event["user"] or event["by"]) else ""
    detail = ": ".join(filter(None, (by, event["detail"]))) or event["purpose"]
    return [event["time"], event["event"], event["lease"], ",".join(event["targets"]), who, detail]


def _log(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("log", targets=options.targets, user=options.by, limit=options.limit)
    header = ("TIME", "EVENT", "LEASE", "TARGETS", "USER", "DETAIL")
    output.result(options, reply, lambda _: output.table(header, list(map(_event_row, reply["log"]))))


def _cables(options: Namespace, helper: Helper) -> None:
    from ..lease import cables

    def say(survey: Reply) -> None:
        if not options.yaml:
            columns = ("port", "id", "serial", "probe", "product")
            rows = [
                [*(c[key] for key in columns), ",".join(c["targets"]), " ".join(c["nodes"])] for c in survey["cables"]
            ]
            output.table([*map(str.upper, columns), "TARGET", "NODES"], rows)
            output.say("")
        output.emit("\n".join(cables.as_yaml(survey["targets"])))

    output.result(options, cables.survey(config.targets_in(helper.places)), say)


ACTIONS: Actions = {"conflicts": _conflicts, "log": _log, "cables": _cables}
