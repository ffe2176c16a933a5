"""Check the options that an operator wrote, and put them into the stored form. Every way in comes through here."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from .. import durations
from ..kernel import cgroup
from . import accounts, stored, target_settings, values, vendors
from .values import invalid

if TYPE_CHECKING:
    from .locations import Places
    from .stored import Config, Target

STATES = ["present", "detached", "absent"]
UNIT = r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,200}"
CONTAINER = r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,200}"
PROGRAM = r"/[^\0*?]{1,4000}"
DEFAULTS: dict[str, Any] = {
    "state": "present",
    "targets": None,
    "users": [],
    "admins": [],
    "require_kernel": True,
    "attach_cgroup": "/",
    "exempt_units": ["systemd-udevd.service", *vendors.SERVICES],
    "exempt_containers": [],
    "exempt_programs": [],
    "admittable_units": [],
    "max_targets": {},
    "max_duration": None,
    "grace": durations.as_exact_text(stored.DEFAULT_GRACE),
    "force": False,
}


def _option(given: dict[str, Any], name: str) -> Any:
    return DEFAULTS[name] if given.get(name) is None else given[name]


def state_in(given: dict[str, Any]) -> str:
    return values.text("state", _option(given, "state"), "|".join(STATES), f"one of {', '.join(STATES)}")


def force_in(given: dict[str, Any]) -> bool:
    return values.flag("force", _option(given, "force"))


def checked_config(given: dict[str, Any], bench: Places | None = None) -> Config:
    """Where `targets` is left out, those that the `bench` has stay."""
    options = {name: _option(given, name) for name in DEFAULTS}
    if options["targets"] is None:
        kept = stored.load(bench)["targets"] if bench and os.path.exists(bench.config) else {}
        options["targets"] = {name: target_settings.options_of(target) for name, target in kept.items()}
    targets = target_settings.checked_targets(options["targets"])
    grace = values.grace("grace", options["grace"])
    return {
        "version": stored.VERSION,
        "users": values.accounts("users", options["users"]),
        "admins": values.accounts("admins", options["admins"]),
        "require_kernel": values.flag("require_kernel", options["require_kernel"]),
        "is_detached": state_in(given) == "detached",
        "attach_cgroup": _cgroup(options["attach_cgroup"]),
        "exempt_units": _services("exempt_units", options["exempt_units"]),
        "exempt_containers": _names("exempt_containers", options["exempt_containers"], CONTAINER, "a container's name"),
        "exempt_programs": _names("exempt_programs", options["exempt_programs"], PROGRAM, "a program's full path"),
        "max_targets": _max_targets(options["max_targets"], targets),
        "admittable_units": _services("admittable_units", options["admittable_units"]),
        "max_duration": values.duration("max_duration", options["max_duration"], "Leave it out for no limit."),
        "grace": stored.DEFAULT_GRACE if grace is None else grace,
        "targets": targets,
    }


def options_of(config: Config) -> dict[str, Any]:
    """The options that give this configuration, but for `targets` and those that are at their defaults."""
    limit, state = config["max_duration"], "detached" if config["is_detached"] else "present"
    options = {**config, "state": state, "max_duration": limit and durations.as_exact_text(limit), "targets": None}
    options["grace"] = durations.as_exact_text(config["grace"])
    defaults = {**DEFAULTS, "exempt_units": sorted(DEFAULTS["exempt_units"])}
    return {name: value for name, value in options.items() if value != defaults.get(name, value)}


def unknown_accounts(config: Config) -> list[str]:
    """Warnings, not errors: an account may be made later, or its directory service may be down."""
    unknown = [name for name in sorted(accounts.named_in(config)) if accounts.id_of(name) is None]
    return [f"{name} may take leases, but this bench has no such user or group" for name in unknown]


def _service(field: str, value: object) -> str:
    name = values.text(field, value, UNIT, "a system service's name")
    if name.endswith((".slice", ".scope", ".socket", ".target", ".timer", "@.service", "@")):
        raise invalid(field, f"{name} isn't one service", "Give a system service's name.")
    return name.removesuffix(".service") + ".service"


def _services(field: str, names: object) -> list[str]:
    return sorted({_service(field, name) for name in values.items(names, values.COMMAS_OR_SPACES)})


def _names(field: str, given: object, pattern: str, expected: str) -> list[str]:
    return sorted(
        {values.text(field, name, pattern, expected) for name in values.items(given, values.COMMAS_OR_SPACES)}
    )


def _max_targets(given: object, targets: dict[str, Target]) -> dict[str, int]:
    if not isinstance(given, dict):
        raise invalid("max_targets", f"expected tags with numbers, not {values.shown(given)}", "Write: {gpu: 2}")
    known = sorted({values.comparable(tag) for target in targets.values() for tag in target["tags"]})
    limits: dict[str, int] = {}
    for key, number in given.items():
        tag = values.comparable(values.text("max_targets", key, r".{1,200}", "a tag"))
        if tag in limits or (targets and tag not in known):
            problem = f"{key} is given twice" if tag in limits else f"no target has the tag {key}"
            raise invalid("max_targets", problem, f"The tags are: {', '.join(known) or 'none'}.")
        if not re.fullmatch(r"[1-9][0-9]{0,3}", str(number).strip()):
            raise invalid(f"max_targets.{key}", f"{values.shown(number)} isn't valid", "Give a whole number from 1 up.")
        limits[tag] = int(number)
    return limits


def _cgroup(value: object) -> str:
    """With or without the file system's mount point."""
    root = cgroup.find_mount_point() or "/sys/fs/cgroup"
    given = values.text("attach_cgroup", value, r"[^\0\n]{1,4000}", "a cgroup, such as /user.slice")
    path = os.path.normpath("/" + given.removeprefix(root).lstrip("/"))
    if path != "/" and not os.path.isdir(root + path):
        raise invalid("attach_cgroup", f"there is no cgroup {root}{path}", "Give one that systemd-cgls shows.")
    return path
