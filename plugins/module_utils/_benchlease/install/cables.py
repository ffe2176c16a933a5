"""What is plugged in, and the targets that would cover it."""

from __future__ import annotations

import json
import os
import re

from ..config import probes, target_settings
from ..kernel import usb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..config.stored import Target

YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def survey(targets: dict[str, Target]) -> dict[str, Any]:
    """`cables`, and a draft of `targets`: the bench's own, and one for each other probe and serial adapter."""
    plugged_in, cables = usb.devices(), []
    draft = {name: target_settings.options_of(target) for name, target in targets.items()}
    named_nodes = {os.path.realpath(path) for target in targets.values() for path in target["devices"]}
    for cable in plugged_in:
        details = usb.details(cable["port"])
        if details["product"] == "hub":
            continue
        probe, nodes = probes.name_of(cable["id"], details["product"]), sorted(usb.nodes(cable["port"]).values())
        covering = [name for name, target in targets.items() if any(probes.matches(cable, s) for s in target["usb"])]
        cables.append({**cable, **details, "probe": probe, "nodes": nodes, "targets": covering})
        if is_for_boards(cables[-1]) and not covering and named_nodes.isdisjoint(nodes):
            selector = _selector(cable, plugged_in)
            name = re.sub("[^a-z0-9]+", "-", f"{probe or 'serial'} {next(iter(selector.values()))}".lower())[:56]
            draft[unused_name(name, draft)] = {"usb": [selector]}
    return {"cables": cables, "targets": draft}


def unused_name(name: str, draft: dict[str, Any]) -> str:
    taken = set(map(str.lower, draft))
    return next(free for free in (name, *(f"{name}-{n}" for n in range(2, len(draft) + 2))) if free not in taken)


def is_for_boards(cable: dict[str, Any]) -> bool:
    return bool(cable["probe"]) or any(path.startswith("/dev/tty") for path in cable["nodes"])


def _selector(cable: dict[str, str], plugged_in: list[dict[str, str]]) -> dict[str, str]:
    """By serial, unless that is missing, shared, passing, or something that Ansible would take for a template."""
    by_serial = {"serial": cable["serial"]}
    is_unique = sum(probes.matches(other, by_serial) for other in plugged_in) == 1
    is_plain = re.fullmatch(r"[\w.:-]+", cable["serial"], re.ASCII)
    return by_serial if is_unique and is_plain and not probes.loads_firmware(cable["id"]) else {"port": cable["port"]}


def as_yaml(draft: dict[str, Any]) -> list[str]:
    lines = ["targets:" if draft else "targets: {}"]
    for name, target in draft.items():
        is_text_to_yaml = name[0].isalpha() and name.lower() not in YAML_WORDS
        lines.append(f"  {name if is_text_to_yaml else json.dumps(name)}:")
        lines += [f"    {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in target.items()]
    return lines
