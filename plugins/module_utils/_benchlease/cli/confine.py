"""`benchlease confine`: what `lease_confine_setup` does, for a bench without Ansible."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..config import locations, settings, settings_file, stored
from ..install import converge
from ..protocol import requests
from . import output

if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any

    from ..client.connection import Connection
    from .verbs import Actions


def _report(options: Namespace, outcome: Any) -> None:
    changes = [entry["after_header"] for entry in outcome.pop("diff")]
    for warning in outcome.pop("warnings", ()):
        output.note(warning)
    lines = [f"{'would change' if options.check else 'changed'}: {name}" for name in changes] or ["nothing to change"]
    lines += [output.mode_line(outcome)] if "mode" in outcome else []
    output.result(options, {**outcome, "changes": changes}, lambda _: list(map(output.say, lines)))


def _install(options: Namespace, _: Connection) -> None:
    places = locations.own() if options.user else locations.SYSTEM
    if options.config or not os.path.exists(places.config):
        # Whoever installs through sudo most likely wants to lease.
        users = [] if options.user else [name for name in [os.environ.get("SUDO_USER")] if name]
        given = {"users": users, **(settings_file.options_in(options.config) if options.config else {})}
    else:
        given = settings.options_of(stored.load(places))
    install = converge.install_for_user if options.user else converge.converge
    _report(options, install({**given, "force": options.force or given.get("force")}, options.check))


def _setup(options: Namespace, _: Connection) -> None:
    given = settings.options_of(stored.load(locations.SYSTEM))
    _report(options, converge.converge({**given, "state": "present"}, options.check))


def _teardown(options: Namespace, _: Connection) -> None:
    if options.remove:
        _report(options, converge.converge({"state": "absent", "force": options.force}, options.check))
    else:
        detached: stored.Config = {**stored.load(locations.SYSTEM), "is_detached": True}
        _report(options, converge.install(detached, options.force, options.check))


def _cable_line(entry: dict[str, Any]) -> str:
    holder = f"held by {entry['lease']['summary']}" if entry["lease"] else "not held"
    return f"{entry['cable']} ({entry['target']}): {holder}"


def _status(options: Namespace, keeper: Connection) -> None:
    reply = keeper.ask(requests.Status())
    answer: dict[str, object] = {"mode": reply["mode"], "reason": reply["reason"], "guard": reply["guard"]}
    answer["cables"] = cables = [
        {"cable": cable, "target": target["name"], "lease": target["lease"]}
        for target in reply["targets"]
        for cable in target["cables"]
    ]
    lines = [output.mode_line(reply), *map(_cable_line, cables)]
    if os.geteuid() == 0 and not keeper.places.is_own:
        config: stored.Config = {**stored.load(keeper.places), "require_kernel": False}
        diff = converge.install(config, force=True, check_mode=True)["diff"]
        answer["drift"] = drift = [
            x["after_header"] for x in diff if x["after_header"] not in ("guard", keeper.places.config)
        ]
        lines += [f"drifted: {name}" for name in drift]
    output.result(options, answer, lambda _: list(map(output.say, lines)))


ACTIONS: Actions = {
    "confine install": _install,
    "confine setup": _setup,
    "confine status": _status,
    "confine teardown": _teardown,
}
