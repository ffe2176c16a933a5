"""`benchlease sandbox exec`, `why`, `ls` and `logs`, through the docker or podman command."""

from __future__ import annotations

import os

from .. import quick_json
from ..errors import BenchleaseError
from ..sandbox import plan, record
from ..sandbox.engine import Engine, exec_words
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any

    from ..client.connection import Connection
    from .verbs import Actions

ACCESS_WORDS = {
    "list": "listed",
    "r": "read",
    "ro": "read",
    "connect": "connected to",
    "w": "written",
    "rw": "read and written",
    "rw_existing": "read, and written if it exists,",
}


def variables_in(entries: list[str]) -> dict[str, str]:
    """Each is NAME=VALUE, or NAME for the caller's own value."""
    parts = (entry.partition("=") for entry in entries)
    return {
        name: value if is_set else os.environ[name] for name, is_set, value in parts if is_set or name in os.environ
    }


def _exec(options: Namespace, _: Connection) -> int:
    has_terminal = not options.no_tty and os.isatty(0) and os.isatty(1)
    environment = variables_in(["TERM"] * has_terminal + options.env)
    visit: plan.Visit = {"command": options.command, "environment": environment, "directory": options.workdir}
    if options.json:
        visit["error_prefix"] = ""
    engine = Engine()
    return engine.execute(engine.find(options.name), visit, has_terminal)


def _why(options: Namespace, keeper: Connection) -> int:
    from ..sandbox import rules

    engine = Engine()
    sandbox = engine.find(options.name)
    sandbox.refuse_other_version()
    verdict = plan.verdict_in(engine.download(sandbox.id, plan.VERDICT), sandbox.seal)
    if not verdict:
        hint = "Start it, or see its log for why it was refused."
        raise BenchleaseError("sandbox_stopped", f"{sandbox.name} has no rules yet", hint)
    if options.path is None:
        return _list_denials(options, sandbox, verdict)

    path = os.path.join(verdict["process"]["directory"], options.path)
    place: dict[str, Any] = {"real_path": None, "obstacle": None}
    if sandbox.is_running:
        words, variables = exec_words(sandbox, {"locate": path})
        place = quick_json.loads(engine.ask(*words, variables=variables))
        if (numbers := place.pop("closed", None)) and sandbox.runs_on_this_host():
            from ..sandbox.holders import why_closed  # `exec` needn't wait for the protocol.

            place["obstacle"] += why_closed(keeper, *numbers)
    allowing = rules.as_reported(rules.covering(verdict["rules"], place["real_path"] or os.path.normpath(path)))
    answer = {"path": path, **place, "allowed": bool(allowing), "rules": allowing}
    output.result(options, answer, lambda _: _say_why(path, place["real_path"], place["obstacle"], allowing))
    return 0 if allowing else 1


def _say_why(path: str, real_path: str | None, obstacle: str | None, allowing: list[dict[str, str]]) -> None:
    subject = f"{path}, which leads to {real_path}," if real_path not in (None, path) else path
    for rule in allowing:
        output.say(f"{subject} may be {ACCESS_WORDS[rule['access']]} by the rule on {rule['path']} ({rule['origin']})")
    if not allowing:
        output.say(f"no rule allows {subject.rstrip(',')}; the task's policy.read_only or read_write can add one")
    if obstacle:
        output.say(f"{'but' if allowing else 'also,'} {obstacle}")
    if not real_path:
        output.say("the sandbox is stopped, so this goes by the rules of its last run, and follows no link")


def _list_denials(options: Namespace, sandbox: record.Sandbox, verdict: dict[str, Any]) -> int:
    from ..sandbox import advice, audit

    if verdict["landlock_abi"] < audit.FIRST_ABI:
        raise audit.unavailable("this sandbox's kernel doesn't log what Landlock denies", "That needs Linux 6.15.")
    if sandbox.is_running and not sandbox.runs_on_this_host():
        raise audit.unavailable("the sandbox runs on another host", "Run this there.")
    denials = audit.denials_in(audit.records(), sandbox.runtime_path)
    advices = [advice.for_missing_rule(one.path, one.is_of_a_directory, one.is_write) for one in denials]
    found = [{**vars(one), "advice": said.for_task()} for one, said in zip(denials, advices)]
    lines = [said.for_task() for said in advices]
    nothing = f"the audit log has no denial of {sandbox.name}"
    output.result(options, {"denials": found}, lambda _: list(map(output.say, lines or [nothing])))
    return 0


def _entry(sandbox: record.Sandbox) -> dict[str, Any]:
    state, summary = sandbox.details["State"], sandbox.summary
    return {
        "name": sandbox.name,
        "state": state["Status"],
        "status": state["ExitCode"] if state["Status"] in ("exited", "restarting") else None,
        "image": (sandbox.details["Config"]["Labels"]).get(record.IMAGE_LABEL) or summary.get("image", "")[:19],
        "targets": summary.get("leased", {}).get("targets", []) if sandbox.is_running else [],
        "devices": summary.get("cdi_devices", []),
    }


def _ls(options: Namespace, _: Connection) -> None:
    engine, entries = Engine(), []
    for container in engine.sandbox_ids():
        try:
            entries.append(_entry(engine.find(container, may_be_id=True)))
        except BenchleaseError as error:
            if error.code not in ("missing_sandbox", "not_a_sandbox"):
                raise
    entries = sorted((x for x in entries if not x["name"].startswith(record.SCAFFOLD)), key=lambda x: x["name"])
    rows = [
        [
            x["name"],
            x["state"] + f" {x['status']}" * (x["status"] is not None),
            x["image"],
            *map(",".join, (x["targets"], x["devices"])),
        ]
        for x in entries
    ]
    output.result(
        options, {"sandboxes": entries}, lambda _: output.table(("NAME", "STATE", "IMAGE", "LEASE", "DEVICES"), rows)
    )


def _logs(options: Namespace, _: Connection) -> None:
    engine, flags = Engine(), [*["--follow"] * options.follow, *[f"--tail={options.tail}"] * (options.tail is not None)]
    engine.become(["logs", *flags, engine.find(options.name).id], {})


ACTIONS: Actions = {"sandbox exec": _exec, "sandbox why": _why, "sandbox ls": _ls, "sandbox logs": _logs}
