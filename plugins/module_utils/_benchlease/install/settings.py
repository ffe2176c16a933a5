"""Check what an operator wrote, and put it into the stored form."""

from __future__ import annotations

import grp
import os
import pwd
import re
from typing import TYPE_CHECKING, Any

from ..cdi.names import checked_ids
from ..errors import BenchleaseError
from ..kernel import cgroup
from ..lease import config, durations
from ..lease.guard import MAX_NODES
from ..lease.targets import node_of

if TYPE_CHECKING:
    from ..lease.config import Config, Target

MAX_TARGETS = 4096
TARGET_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
# Nothing here can end the quotes that a name gets in sudoers.
ACCOUNT = r"%?\w[\w.@$ -]{0,255}"
UNIT = r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,200}"
DEFAULTS: dict[str, Any] = {
    "targets": {},
    "users": [],
    "admins": [],
    "require_kernel": True,
    "attach_cgroup": "/",
    "exempt_units": ["systemd-udevd.service", "nvidia-persistenced.service"],
    "admittable_units": [],
    "max_duration": None,
}
SELECTORS = {
    "serial": (r".{1,255}", "the cable's serial number"),
    "port": (r"\d+-\d+(\.\d+)*", 'a name from /sys/bus/usb/devices, such as "1-2.3"'),
    "id": (r"[0-9a-fA-F]{4}:[0-9a-fA-F]{4}", 'vendor and product as lsusb shows them, such as "03fd:0008"'),
}


def _invalid(field: str, problem: str, hint: str) -> BenchleaseError:
    return BenchleaseError("invalid_config", f"{field}: {problem}", hint)


def _text(field: str, value: object, pattern: str, expected: str) -> str:
    if value is not None and not isinstance(value, (str, list, dict)):
        hint = "Put it in quotes: without them, YAML may have changed it, as it turns 0123 into 83."
        raise _invalid(field, f"YAML read this as {value!r}, not as text", hint)
    if not isinstance(value, str) or not re.fullmatch(pattern, value.strip()):
        raise _invalid(field, f"{value!r} isn't valid", f"Give {expected}.")
    return value.strip()


def _list(value: object) -> list[object]:
    """One item may stand for a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _flag(field: str, value: object) -> bool:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if str(value).lower() not in words:
        raise _invalid(field, f"{value!r} isn't valid", "Give true or false.")
    return words[str(value).lower()]


def _mapping(field: str, value: object, keys: list[str]) -> dict[str, object]:
    hint = f"Use the keys {', '.join(keys)}."
    if not isinstance(value, dict) or not value:
        raise _invalid(field, f"expected keys and values, not {value!r}", hint)
    for key in value:
        if key not in keys:
            raise _invalid(field, f"unknown key {key!r}", hint)
    return value


def _device(field: str, value: object) -> str:
    path = os.path.normpath(_text(field, value, r"/dev/[^*?\0]+", "a full path under /dev, with no wildcard"))
    if not path.startswith("/dev/") or (os.path.exists(path) and not node_of(os.stat(path))):
        raise _invalid(field, f"{path} isn't a device node under /dev", "The guard covers only device nodes.")
    return path


def _port(field: str, value: object) -> int:
    if not (re.fullmatch("[0-9]{1,5}", str(value).strip()) and 1 <= int(str(value)) <= 65535):
        raise _invalid(field, f"{value!r} isn't valid", "Give each TCP port as a number from 1 to 65535.")
    return int(str(value))


def _selector(field: str, value: object) -> dict[str, str]:
    given = _mapping(field, value, list(SELECTORS))
    return {key: _text(f"{field}.{key}", text, *SELECTORS[key]) for key, text in given.items()}


def _target(field: str, value: object) -> Target:
    given = _mapping(field, value, ["usb", "devices", "cdi", "ports", "holds", "tags", "users", "require_lease"])

    def names(key: str) -> list[str]:
        return sorted({_text(f"{field}.{key}", item, r".{1,200}", "a name") for item in _list(given.get(key))})

    target: Target = {
        "tags": names("tags"),
        "usb": [_selector(f"{field}.usb", item) for item in _list(given.get("usb"))],
        "devices": sorted({_device(f"{field}.devices", item) for item in _list(given.get("devices"))}),
        "cdi": checked_ids(names("cdi")),
        "ports": sorted({_port(f"{field}.ports", item) for item in _list(given.get("ports"))}),
        "holds": names("holds"),
        "users": _accounts(f"{field}.users", given.get("users")),
        "require_lease": _flag(f"{field}.require_lease", given.get("require_lease", False)),
    }
    if not (target["usb"] or target["devices"] or target["cdi"] or target["ports"] or target["holds"]):
        raise _invalid(field, "it names nothing to lease", "Give it usb, devices, cdi, ports or holds.")
    return target


def _accounts(field: str, names: object) -> list[str]:
    return sorted({_text(field, name, ACCOUNT, "a user's name, or % and a group's name") for name in _list(names)})


def unknown_accounts(config: Config) -> list[str]:
    """Warnings, not errors: an account may be made later, or its directory service may be down."""
    warnings = []
    narrowed = (name for target in config["targets"].values() for name in target["users"])
    for name in sorted({*config["users"], *config["admins"], *narrowed}):
        try:
            grp.getgrnam(name[1:]) if name.startswith("%") else pwd.getpwnam(name)
        except KeyError:
            warnings.append(f"{name} may take leases, but this bench has no such user or group")
    return warnings


def _service(field: str, value: object) -> str:
    name = _text(field, value, UNIT, "a system service's name")
    if name.endswith((".slice", ".scope", ".socket", ".target", ".timer", "@.service", "@")):
        raise _invalid(field, f"{name} isn't one service", "Give a system service's name.")
    return name.removesuffix(".service") + ".service"


def _services(field: str, names: object) -> list[str]:
    return sorted({_service(field, name) for name in _list(names)})


def _cgroup(value: object) -> str:
    """With or without the file system's mount point."""
    root = cgroup.find_mount_point() or "/sys/fs/cgroup"
    given = _text("attach_cgroup", value, r"[^\0\n]{1,4000}", "a cgroup, such as /user.slice")
    path = os.path.normpath("/" + given.removeprefix(root).lstrip("/"))
    if path != "/" and not os.path.isdir(root + path):
        raise _invalid("attach_cgroup", f"there is no cgroup {root}{path}", "Give one that systemd-cgls shows.")
    return path


def _max_duration(value: object) -> int | None:
    try:
        return None if value in (None, "") else durations.seconds_in(value)
    except ValueError as error:
        raise _invalid("max_duration", str(error), "Leave it out for no limit.") from None


def checked_config(given: dict[str, Any]) -> Config:
    options = {**DEFAULTS, **{name: value for name, value in given.items() if value is not None}}
    if not isinstance(options["targets"], dict):
        raise _invalid("targets", "expected names, each with its hardware", "See: benchlease cables")
    if len(options["targets"]) > MAX_TARGETS:
        raise _invalid("targets", f"there are more than {MAX_TARGETS}", "Configure only this bench's own targets.")
    targets: dict[str, Target] = {}
    spellings: dict[str, str] = {}
    for key, value in options["targets"].items():
        name = _text("targets", key, TARGET_NAME, "a name of up to 64 letters, digits and _.-")
        if name.lower() in spellings:
            raise _invalid("targets", f"{spellings[name.lower()]} and {name} differ only in case", "Rename one.")
        spellings[name.lower()] = name
        targets[name] = _target(f"targets.{name}", value)
    if len({thing for target in targets.values() for thing in (*target["devices"], *target["ports"])}) > MAX_NODES:
        raise _invalid("targets", f"they have more than {MAX_NODES} nodes and ports", "The guard can't hold more.")
    return {
        "version": config.VERSION,
        "users": _accounts("users", options["users"]),
        "admins": _accounts("admins", options["admins"]),
        "require_kernel": _flag("require_kernel", options["require_kernel"]),
        "is_detached": options.get("state") == "detached",
        "attach_cgroup": _cgroup(options["attach_cgroup"]),
        "exempt_units": _services("exempt_units", options["exempt_units"]),
        "admittable_units": _services("admittable_units", options["admittable_units"]),
        "max_duration": _max_duration(options["max_duration"]),
        "targets": targets,
    }
