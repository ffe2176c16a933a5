"""The verbs that find out what is wrong."""

from __future__ import annotations

import grp
import os

from ..client.connection import Connection
from ..config.accounts import groups_of, user_name
from ..errors import BenchleaseError
from ..protocol import requests
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Sequence

    from ..client.connection import Bench
    from ..install.health import Check
    from ..protocol import replies
    from .verbs import Actions

READ_WRITE = 6


def _mode_problem(path: str) -> tuple[str, str] | None:
    """The cause and the advice, if a file's mode shuts the user out.

    The kernel is asked only where the mode says no, for an ACL's sake. Otherwise the guard would count a denial.
    """
    try:
        status = os.stat(path)
    except OSError as error:
        return f"it can't be reached: {error.strerror}", "Replug it, and see that udev runs."
    uid, has_group = os.geteuid(), status.st_gid in (os.getegid(), *os.getgroups())
    bits = status.st_mode >> (6 if status.st_uid == uid else 3 if has_group else 0)
    if uid == 0 or bits & READ_WRITE == READ_WRITE or os.access(path, os.R_OK | os.W_OK):
        return None
    group = next((entry.gr_name for entry in grp.getgrall() if entry.gr_gid == status.st_gid), str(status.st_gid))
    cause = f"its mode {status.st_mode & 0o777:04o} and owner {user_name(status.st_uid)}:{group} shut you out"
    if status.st_mode >> 3 & READ_WRITE != READ_WRITE or status.st_gid == 0:
        advice = 'It needs a udev rule with GROUP="plugdev", MODE="0660", as its tool\'s package usually has.'
    elif status.st_gid in groups_of(uid):
        advice = f"You joined {group} after this login began. Log in again."
    else:
        advice = f"Ask root for: usermod -aG {group} {user_name(uid)}; then log in again."
    return cause, advice


def _problems(target: replies.Target) -> list[replies.Problem]:
    found = [(thing, "it isn't there", "Plug it in. See: benchlease cables") for thing in target["absent"]]
    found += [(path, *problem) for path in target["nodes"] if (problem := _mode_problem(path))]
    return [{"target": target["name"], "path": path, "cause": cause, "advice": advice} for path, cause, advice in found]


def _targets_of(words: Sequence[str], keeper: Connection) -> list[str]:
    """A device's path stands for the targets that have it."""
    paths = {os.path.realpath(word): word for word in words if "/" in word}
    names = [word for word in words if "/" not in word]
    for target in keeper.ask(requests.Status())["targets"] if paths else ():
        for path in paths.keys() & set(map(os.path.realpath, target["nodes"])):
            names.append(target["name"])
            paths[path] = ""
    for path in filter(None, paths.values()):
        cause, advice = _mode_problem(path) or ("its mode allows you", "See: benchlease cables")
        message = f"no target has {path}, so no lease closes it; {cause}"
        raise BenchleaseError("unknown_target", message, advice)
    return names


def _say_why(answer: replies.Explanation) -> None:
    output.say(output.mode_line(answer))
    lines = [
        f"{target['name']} is leased by {target['lease']['summary']}" for target in answer["targets"] if target["lease"]
    ]
    for denial in answer["denials"]:
        process = f"{denial['process']} (pid {denial['pid']})" if denial["process"] else "a process"
        place = f" in {denial['cgroup']}" if denial["cgroup"] else ""
        times = f"{denial['count']} times, last " if denial["count"] > 1 else ""
        lines += [
            "",
            f"{denial['target']}: {denial['path']} was refused to {process} of {denial['user']}{place}",
            f"  {times}at {denial['time']}, because {denial['cause']}",
            f"  {denial['advice']}",
        ]
    for problem in answer["problems"]:
        lines += ["", f"{problem['target']}: {problem['path']}: {problem['cause']}", f"  {problem['advice']}"]
    if not (answer["denials"] or answer["problems"]):
        lines.append("No denial is on record, and the file modes allow you. If it is busy, see: benchlease conflicts")
    for line in lines:
        output.say(line)


def explain(keeper: Connection, targets: Sequence[str]) -> replies.Explanation:
    reply = keeper.ask(requests.Why(targets=_targets_of(targets, keeper)))
    return {**reply, "problems": [problem for target in reply["targets"] for problem in _problems(target)]}


def _why(options: Namespace, bench: Bench) -> None:
    request = requests.Explain(targets=options.targets)
    answer = explain(bench, request.targets) if isinstance(bench, Connection) else bench.ask(request)
    output.result(options, answer, _say_why)


def say_checks(_: Namespace, answer: dict[str, list[Check]]) -> None:
    output.table(("CHECK", "STATE", "DETAIL"), [(c["name"], c["state"], c["detail"]) for c in answer["checks"]])
    fixes = [f"{check['name']}: {check['fix']}" for check in answer["checks"] if check["fix"]]
    for line in ["", *fixes] if fixes else ():
        output.say(line)


def examine(keeper: Connection) -> dict[str, list[Check]]:
    from ..install import health

    return {"checks": health.for_doctor(keeper)}


def has_failed(answer: dict[str, list[Check]]) -> bool:
    return any(check["state"] == "failed" for check in answer["checks"])


def _doctor(options: Namespace, keeper: Connection) -> int:
    output.result(options, answer := examine(keeper), lambda _: say_checks(options, answer))
    return int(has_failed(answer))


ACTIONS: Actions = {"why": _why, "doctor": _doctor}
