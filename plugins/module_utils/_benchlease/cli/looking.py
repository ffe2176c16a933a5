"""The verbs that list things."""

from __future__ import annotations

from ..lease import config
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..lease.client import Helper, Reply
    from .verbs import Actions


def _target_row(target: Reply) -> list[str]:
    hardware = ("partly absent" if target["nodes"] else "absent") if target["absent"] else "present"
    notes = [target[key]["summary"] for key in ("lease", "drain") if target[key]]
    if not notes and target["require_lease"]:
        notes = ["(closed until leased)"]
    return [target["name"], target["state"], hardware, ",".join(target["tags"]), "; ".join(notes)]


def _waiter_row(place: int, waiter: Reply) -> list[object]:
    some = "" if waiter["count"] == len(waiter["targets"]) else f"{waiter['count']} of "
    return [place, some + ",".join(waiter["targets"]), waiter["priority"], waiter["summary"]]


def _say_status(reply: Reply) -> None:
    output.say(output.mode_line(reply))
    output.table(("TARGET", "STATE", "HARDWARE", "TAGS", "HOLDER"), list(map(_target_row, reply["targets"])))
    if reply["queue"]:
        output.say("")
        output.table(("QUEUE", "WANTS", "PRIORITY", "WHO"), [_waiter_row(*w) for w in enumerate(reply["queue"], 1)])
    output.note_tip(reply)


def _status(options: Namespace, helper: Helper) -> None:
    output.result(options, helper.ask("status", targets=options.targets), _say_status)


def _say_conflicts(reply: Reply) -> None:
    columns = ("target", "path", "pid", "process", "user")
    rows = [[*(found[key] for key in columns), "yes" if found["in_lease"] else "no"] for found in reply["conflicts"]]
    if rows:
        output.table([*map(str.upper, columns), "IN LEASE"], rows)
    else:
        output.note("no process has these devices open")


def _conflicts(options: Namespace, helper: Helper) -> None:
    output.result(options, helper.ask("conflicts", targets=options.targets), _say_conflicts)
    if helper.places.is_own:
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


VERBS: Actions = {"status": _status, "conflicts": _conflicts, "log": _log, "cables": _cables}
