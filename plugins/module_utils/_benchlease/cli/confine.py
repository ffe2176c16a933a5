"""`benchlease confine`: what `lease_confine_setup` does, for a bench without Ansible."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from .. import libraries
from ..cdi import files
from ..errors import BenchleaseError
from ..install import converge, settings
from ..lease import config, locations
from . import output

if TYPE_CHECKING:
    from argparse import Namespace

    from ..lease.client import Helper, Reply
    from .verbs import Actions

MAX_MEBIBYTES = 4
ROLE_PREFIX = "lease_confine_"


def _parsed(content: bytes) -> object:
    try:
        return json.loads(content)
    except ValueError:
        libraries.add_to_path()
    try:
        from ..cdi import document  # Unlike yaml.safe_load, it refuses a target that is given twice.
    except ImportError:
        raise ValueError("it isn't JSON, and YAML needs python3-yaml") from None
    try:
        return document.parse(content)
    except document.DocumentError as error:
        raise ValueError(f"line {error.line}: {error.problem}" if error.line else error.problem) from None


def _options_in(path: str) -> dict[str, Any]:
    """The module's options, or a host's variables for the role."""
    hint = f"Use the keys {', '.join(settings.DEFAULTS)}. `benchlease cables --yaml` prints a start."
    try:
        given = _parsed(files.read(path, MAX_MEBIBYTES))
        if not isinstance(given, dict):
            raise ValueError("expected keys and values")
        variables = {key[len(ROLE_PREFIX) :]: given[key] for key in given if str(key).startswith(ROLE_PREFIX)}
        options = {key: value for key, value in (variables or given).items() if key not in ("state", "force")}
        for key in options.keys() - settings.DEFAULTS.keys():
            raise ValueError(f"unknown key {key!r}")
    except (ValueError, RecursionError) as error:
        raise BenchleaseError("invalid_config", f"{path}: {error}", hint) from None
    return options


def _report(options: Namespace, outcome: Reply) -> None:
    changes = [entry["after_header"] for entry in outcome.pop("diff")]
    for warning in outcome.pop("warnings", ()):
        output.note(warning)
    lines = [f"{'would change' if options.check else 'changed'}: {name}" for name in changes] or ["nothing to change"]
    lines += [output.mode_line(outcome)] if "mode" in outcome else []
    output.result(options, {**outcome, "changes": changes}, lambda _: list(map(output.say, lines)))


def _install(options: Namespace, _: Helper) -> None:
    places = locations.own() if options.user else locations.SYSTEM
    if options.config or not os.path.exists(places.config):
        # Whoever installs through sudo most likely wants to lease.
        users = [] if options.user else [name for name in [os.environ.get("SUDO_USER")] if name]
        wanted = settings.checked_config({"users": users, **(_options_in(options.config) if options.config else {})})
    else:
        wanted = config.load(places)
    install = converge.install_for_user if options.user else converge.install
    _report(options, install(wanted, options.force, options.check))


def _stored(is_detached: bool) -> config.Config:
    return {**config.load(locations.SYSTEM), "is_detached": is_detached}


def _setup(options: Namespace, _: Helper) -> None:
    _report(options, converge.install(_stored(is_detached=False), False, options.check))


def _teardown(options: Namespace, _: Helper) -> None:
    if options.remove:
        _report(options, converge.converge({"state": "absent", "force": options.force}, options.check))
    else:
        _report(options, converge.install(_stored(is_detached=True), options.force, options.check))


def _status(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("status")
    answer = {key: reply[key] for key in ("mode", "reason", "guard")}
    lines = [output.mode_line(reply)]
    if os.geteuid() == 0 and not helper.places.is_own:
        stored = {**config.load(helper.places), "require_kernel": False}
        diff = converge.install(stored, force=True, check_mode=True)["diff"]  # type: ignore[arg-type]
        answer["drift"] = [x["after_header"] for x in diff if x["after_header"] not in ("guard", helper.places.config)]
        lines += [f"drifted: {name}" for name in answer["drift"]]
    output.result(options, answer, lambda _: list(map(output.say, lines)))


ACTIONS: Actions = {
    "confine install": _install,
    "confine setup": _setup,
    "confine status": _status,
    "confine teardown": _teardown,
}
