"""A configuration for a bench, from the one that it has and what is plugged in."""

from __future__ import annotations

import grp
import os
import re
from typing import Any

from ..config import vendors
from ..config.values import ACCOUNT
from ..rules.targets import Gpu
from . import cables


def with_gpus(draft: dict[str, Any], resolved: dict[str, Gpu]) -> dict[str, Any]:
    """The draft, and a target for each device that it lacks. Aliases, and names such as `all`, are left out.

    A target is named after the device's index, but has its UUID where there is one, since an index can shift.
    """
    listed = {device_id for target in draft.values() for device_id in target.get("cdi", ())}
    covered = {path for device_id in listed & resolved.keys() for path in resolved[device_id].nodes}
    covered.update(os.path.realpath(path) for target in draft.values() for path in target.get("devices", ()))
    names: dict[frozenset[str], str] = {}
    for device_id in sorted(resolved, key=lambda name: (name.endswith("=all"), len(name), name)):
        if resolved[device_id].nodes:
            names.setdefault(frozenset(resolved[device_id].nodes), device_id)
    targets = dict(draft)
    single = {nodes: name for nodes, name in names.items() if not any(other < nodes for other in names)}
    for device_id in sorted(name for nodes, name in single.items() if not nodes <= covered):
        kind, device = device_id.partition("/")[2].lower().split("=")
        name = re.sub("[^a-z0-9]+", "-", device if device.startswith(kind) else f"{kind} {device}")[:56]
        name = re.sub(r"^([a-z]+)-(\d+)$", r"\1\2", name)
        aliases = (x for x in sorted(resolved) if resolved[x].nodes.keys() == resolved[device_id].nodes.keys())
        lasting = next((x for x in aliases if vendors.LASTING_NAME.fullmatch(x.partition("=")[2])), device_id)
        targets[cables.unused_name(name, targets)] = {"cdi": [lasting], "tags": [kind]}
    return targets


def users(paths: list[str]) -> list[str]:
    """The groups that may use these nodes today, and whoever has become root to ask."""
    statuses = [os.stat(path) for path in paths if os.path.exists(path)]
    gids = {status.st_gid for status in statuses if status.st_gid and status.st_mode & 0o060 == 0o060}
    names = {f"%{group.gr_name}" for group in grp.getgrall() if group.gr_gid in gids} if gids else set()
    return sorted(name for name in {*names, os.environ.get("SUDO_USER", "")} - {"root"} if re.fullmatch(ACCOUNT, name))
