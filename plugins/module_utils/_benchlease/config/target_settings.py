"""Check the targets that an operator wrote. A value that can name no hardware guards nothing, and is refused."""

from __future__ import annotations

import functools
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .. import durations
from ..cdi.names import checked_ids
from ..kernel import usb
from ..kernel.files import node_at
from ..protocol.limits import MAX_NODES, MAX_TARGETS
from . import probes, values
from .stored import DEFAULT_HOOK_TIMEOUT
from .values import COMMAS, COMMAS_OR_SPACES, invalid

if TYPE_CHECKING:
    from .stored import Target

MAX_LISTED_PORTS = 4 * MAX_NODES  # Counted for each target that has them, since a short range can stand for many.
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
KEYS = ["usb", "devices", "cdi", "ports", "holds", "tags", "users", "require_lease", "grace"]
KEYS += ["private_ports", "before_lease", "after_lease", "hook_timeout", "env", "max_duration", "idle_limit"]
MAX_VARIABLES = 64
ANY_TEXT = r"[^\0]{0,4096}"
SCRIPT = r"[^\0]{0,65536}"
# What a shell would expand or split, a second path, or the end of a sentence. udev makes no such link.
NOT_ONE_PATH = r"""[\s*?\[\]{}()<>|&$~,;'"`]|./dev/|[.:]$"""
HEX_ID = r"(?:0[xX][0-9a-fA-F]{1,4}|[0-9a-fA-F]{4})"
DASH = "[-\N{EN DASH}]"


def checked_targets(given: object) -> dict[str, Target]:
    if not isinstance(given, dict):
        raise invalid("targets", "expected names, each with its hardware", "See: benchlease cables")
    if len(given) > MAX_TARGETS:
        raise invalid("targets", f"there are more than {MAX_TARGETS}", "Configure only this bench's own targets.")
    targets: dict[str, Target] = {}
    spellings: dict[str, str] = {}
    room_for_ports = MAX_LISTED_PORTS
    names_in = functools.cache(_names_in)
    for key, value in given.items():
        name = values.text("targets", key, NAME, "a name of up to 64 letters, digits and _.-")
        if name.lower() in spellings:
            raise invalid("targets", f"{spellings[name.lower()]} and {name} differ only in case", "Rename one.")
        spellings[name.lower()] = name
        targets[name] = _target(f"targets.{name}", value, room_for_ports, names_in)
        room_for_ports -= len(targets[name]["ports"]) + len(targets[name]["private_ports"] or ())
    if len({thing for target in targets.values() for thing in (*target["devices"], *target["ports"])}) > MAX_NODES:
        raise invalid("targets", f"they have more than {MAX_NODES} nodes and ports", "The guard can't hold more.")
    return targets


def options_of(target: Target) -> dict[str, Any]:
    """A stored target as an operator would write it, without what is at its default."""
    options: dict[str, Any] = {key: value for key, value in target.items() if value and key != "hook_timeout"}
    times = {"grace": target["grace"], "max_duration": target["max_duration"], "idle_limit": target["idle_limit"]}
    options.update((key, durations.as_exact_text(seconds)) for key, seconds in times.items() if seconds is not None)
    if target["hook_timeout"] != DEFAULT_HOOK_TIMEOUT:
        options["hook_timeout"] = durations.as_exact_text(target["hook_timeout"])
    return options if target["private_ports"] is None else {**options, "private_ports": target["private_ports"]}


def private_ports_of(target: Target) -> Sequence[int]:
    if target["private_ports"] is not None:
        return target["private_ports"]
    return probes.DEBUGGER_PORTS if target["usb"] or target["devices"] else ()


def _target(field: str, value: object, room_for_ports: int, names_in: Callable[[str], dict[str, str]]) -> Target:
    given = values.mapping(field, value, KEYS)
    timeout = values.duration(f"{field}.hook_timeout", given.get("hook_timeout"), "Leave it out for 2m.")
    private = given.get("private_ports")
    target: Target = {
        "tags": _names(f"{field}.tags", given.get("tags"), COMMAS),
        "usb": [_selector(f"{field}.usb", item) for item in values.items(given.get("usb"))],
        "devices": _devices(f"{field}.devices", given.get("devices"), names_in),
        "cdi": checked_ids(_names(f"{field}.cdi", given.get("cdi"), COMMAS_OR_SPACES)),
        "ports": _ports(f"{field}.ports", given.get("ports"), room_for_ports),
        "holds": _names(f"{field}.holds", given.get("holds"), COMMAS),
        "users": values.accounts(f"{field}.users", given.get("users")),
        "require_lease": values.flag(f"{field}.require_lease", given.get("require_lease", False)),
        "grace": values.grace(f"{field}.grace", given.get("grace")),
        "private_ports": None if private is None else _ports(f"{field}.private_ports", private, room_for_ports),
        "before_lease": _hook(f"{field}.before_lease", given.get("before_lease")),
        "after_lease": _hook(f"{field}.after_lease", given.get("after_lease")),
        "hook_timeout": timeout or DEFAULT_HOOK_TIMEOUT,
        "env": _variables(f"{field}.env", given.get("env")),
        "max_duration": values.duration(f"{field}.max_duration", given.get("max_duration"), "Leave it out for none."),
        "idle_limit": values.duration(f"{field}.idle_limit", given.get("idle_limit"), "Leave it out for none."),
    }
    if target["idle_limit"] and not (target["usb"] or target["devices"] or target["cdi"] or target["ports"]):
        raise invalid(f"{field}.idle_limit", "the target has no hardware to be open", "Use max_duration instead.")
    if not (target["usb"] or target["devices"] or target["cdi"] or target["ports"] or target["holds"]):
        raise invalid(field, "it names nothing to lease", "Give it usb, devices, cdi, ports or holds.")
    return target


def _hook(field: str, value: object) -> list[str]:
    expected = "a command: a text for sh -c, or a list of a program and its arguments"
    if not isinstance(value, list):
        script = "" if value is None else values.text(field, value, SCRIPT, expected)
        return ["/bin/sh", "-c", script.replace("\r\n", "\n")] if script else []
    for word in value:
        values.text(field, word, SCRIPT, expected)
    if value and not (value[0].split() == value[:1] or os.path.exists(value[0])):
        hint = "Give a whole command as one text, or a list with an item for each word."
        raise invalid(field, f"{values.shown(value[0])} isn't a program", hint)
    return list(value)


def _variables(field: str, value: object) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, dict) or len(value) > MAX_VARIABLES:
        raise invalid(field, f"expected up to {MAX_VARIABLES} names with values", "Write: {CONSOLE: /dev/ttyUSB0}")
    pattern, expected = r"(?!BENCHLEASE_)[A-Za-z_][A-Za-z0-9_]{0,199}", "a variable's name, without BENCHLEASE_"
    names = {name: values.text(field, name, pattern, expected) for name in value}
    return {name: values.text(f"{field}.{name}", value[key], ANY_TEXT, "a text") for key, name in names.items()}


def _names(field: str, value: object, separators: str) -> list[str]:
    typed = (values.text(field, item, r".{1,200}", "a name") for item in values.items(value, separators))
    names = sorted({unicodedata.normalize("NFC", name) for name in typed})
    for name in names if isinstance(value, str) else ():
        if len(words := name.split()) > 1:
            raise invalid(field, f"{name!r} could be one name or several", f"Write {words} or {[name]}.")
    return names


def _names_in(directory: str) -> dict[str, str]:
    """Each entry, by its name in lower case."""
    return {name.lower(): name for name in os.listdir(directory)} if os.path.isdir(directory) else {}


def _devices(field: str, value: object, names_in: Callable[[str], dict[str, str]]) -> list[str]:
    paths: list[object] = []
    for item in values.items(value):
        parts = values.items(item, COMMAS_OR_SPACES) if isinstance(item, str) else []
        paths += parts if parts and all(str(part).startswith("/") for part in parts) else [item]
    return sorted({_device(field, path, names_in) for path in paths})


def _device(field: str, value: object, names_in: Callable[[str], dict[str, str]]) -> str:
    expected = "a full path under /dev for each node, with no wildcard"
    path = os.path.normpath(values.text(field, value, r"/dev/[^\0]{1,4000}", expected))
    if not path.startswith("/dev/") or (os.path.exists(path) and not node_at(path)):
        raise invalid(field, f"{path} isn't a device node under /dev", "The guard covers only device nodes.")
    if os.path.exists(path):
        return path
    if re.search(NOT_ONE_PATH, path) or not path.isprintable():
        raise invalid(field, f"{path!r} isn't there, and doesn't look like one node's path", f"Give {expected}.")
    directory, name = os.path.split(path)
    if (other := names_in(directory).get(name.lower(), name)) != name:
        raise invalid(field, f"{path} isn't there, but {directory}/{other} is", "Paths differ by letter case.")
    return path


def _ports(field: str, value: object, room: int) -> list[int]:
    ports: list[int] = []
    for item in values.items(value, r"[,;\n]|(?<=[0-9])\s+(?=[0-9])"):
        spelled = str(item).strip().removesuffix(".0") if isinstance(item, (str, int, float)) else ""
        ends = re.fullmatch(rf"([0-9]{{1,5}})(?: ?{DASH} ?([0-9]{{1,5}}))?", spelled)
        if not (ends and 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= 65535):
            hint = "Give each TCP port as a number from 1 to 65535, or a range such as 3000-3005."
            raise invalid(field, f"{values.shown(item)} isn't valid", hint)
        ports += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        if len(ports) > room:
            raise invalid(field, f"the targets list more than {MAX_LISTED_PORTS} ports", "Give narrower ranges.")
    return sorted(set(ports))


def _selector(field: str, value: object) -> dict[str, str]:
    readers = {"serial": _serial, "port": _usb_port, "id": _usb_id}
    given = values.mapping(field, value, list(readers))
    return {key: readers[key](f"{field}.{key}", text) for key, text in given.items()}


def _serial(field: str, value: object) -> str:
    serial = values.text(field, value, r".{1,255}", "the cable's serial number")
    is_odd = re.search(r"[*?\[\]{},;]", serial) or not serial.isprintable()
    if is_odd and all(cable["serial"] != serial for cable in usb.devices()):
        hint = "Give each cable an entry of its own, with no wildcard. If that is its serial, select it by port."
        raise invalid(field, f"no cable has {serial!r}, which doesn't look like one serial", hint)
    return serial


def _usb_port(field: str, value: object) -> str:
    number = "[1-9][0-9]*"
    return values.text(
        field, value, rf"{number}-{number}(\.{number})*", 'a name from /sys/bus/usb/devices, such as "1-2.3"'
    )


def _usb_id(field: str, value: object) -> str:
    given = values.text(
        field, value, f"{HEX_ID}:{HEX_ID}", 'vendor and product as lsusb shows them, such as "03fd:0008"'
    )
    return ":".join(f"{int(part, 16):04x}" for part in given.split(":"))
