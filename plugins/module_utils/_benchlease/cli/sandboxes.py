"""`benchlease sandbox exec` and `why`. The docker or podman command carries the terminal, and knows the contexts."""

from __future__ import annotations

import json
import os

from ..errors import BenchleaseError
from ..sandbox import plan, record, rules
from ..sandbox.engine import Engine
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any

    from ..client.connection import Connection
    from .verbs import Actions

ACCESS_WORDS = {
    "r": "read",
    "ro": "read",
    "connect": "connected to",
    "w": "written",
    "rw": "read and written",
    "rw_existing": "read, and written if it exists,",
}


def _exec_words(sandbox: record.Sandbox, visit: plan.Visit, *flags: str) -> tuple[list[str], dict[str, str]]:
    argv, directory, variables = sandbox.visit(visit)
    # Only the variables' names are arguments, since those show in ps.
    passed = [f"--env={name}" for name in variables]
    return ["exec", *flags, f"--workdir={directory}", *passed, sandbox.id, *argv], variables


def _exec(options: Namespace, _: Connection) -> None:
    has_terminal = not options.no_tty and os.isatty(0) and os.isatty(1)
    environment = {}
    for name, has_value, value in (entry.partition("=") for entry in ["TERM"] * has_terminal + options.env):
        if has_value or name in os.environ:
            environment[name] = value if has_value else os.environ[name]
    visit: plan.Visit = {"command": options.command, "environment": environment, "directory": options.workdir}
    if options.json:
        visit["error_prefix"] = ""
    engine = Engine()
    engine.become(*_exec_words(engine.find(options.name), visit, "--interactive", *["--tty"] * has_terminal))


def _why(options: Namespace, keeper: Connection) -> int:
    engine = Engine()
    sandbox = engine.find(options.name)
    sandbox.refuse_other_version()
    verdict = plan.verdict_in(engine.download(sandbox.id, plan.VERDICT), sandbox.seal)
    if not verdict:
        hint = "Start it, or see its log for why it was refused."
        raise BenchleaseError("sandbox_stopped", f"{sandbox.name} has no rules yet", hint)

    path = os.path.join(verdict["process"]["directory"], options.path)
    place: dict[str, Any] = {"real_path": None, "obstacle": None}
    if sandbox.is_running:
        words, variables = _exec_words(sandbox, {"locate": path})
        place = json.loads(engine.ask(*words, variables=variables))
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


ACTIONS: Actions = {"sandbox exec": _exec, "sandbox why": _why}
