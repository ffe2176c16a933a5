"""What is plugged in, and the targets that would cover it."""

from __future__ import annotations

import json
import re

from ..kernel import usb
from . import probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .config import Target


def survey(targets: dict[str, Target]) -> dict[str, Any]:
    """`cables`, and a draft of `targets` for each probe and serial adapter."""
    plugged_in, cables = usb.devices(), []
    draft: dict[str, object] = {}
    for cable in plugged_in:
        details = usb.details(cable["port"])
        if details["product"] == "hub":
            continue
        probe, nodes = probes.name_of(cable["id"], details["product"]), sorted(usb.nodes(cable["port"]).values())
        covering = [name for name, target in targets.items() if any(probes.matches(cable, s) for s in target["usb"])]
        cables.append({**cable, **details, "probe": probe, "nodes": nodes, "targets": covering})
        if is_for_boards(cables[-1]):
            selector = _selector(cable, plugged_in)
            name = re.sub("[^a-z0-9]+", "-", f"{probe or 'serial'} {next(iter(selector.values()))}".lower())[:56]
            draft[f"{name}-{len(draft)}" if name in draft else name] = {"usb": [selector]}
    return {"cables": cables, "targets": draft}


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
        ((key, value),) = target["usb"][0].items()
        lines += [f"  {name}:", f"    usb: [{{{key}: {json.dumps(value)}}}]"]
    return lines
