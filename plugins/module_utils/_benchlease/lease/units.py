"""The system's services."""

from __future__ import annotations

import os

from ..kernel import cgroup, spawn
from . import locations


def directories(units: list[str]) -> list[str]:
    """Of those that run. Only in the system's slice, since a user can give any name to a service of their own."""
    root, found = cgroup.find_mount_point(), []
    for unit in units if root else ():
        template, is_instance, _ = unit.partition("@")
        own_slice = "system-{}.slice/".format(template.replace("-", "\\x2d")) if is_instance else ""
        found.append(f"{root}/system.slice/{own_slice}{unit}")
    return list(filter(os.path.isdir, found))


def systemctl(*words: str) -> str:
    """What it prints within two seconds, whether or not it fails. The caller has the ledger locked."""
    process = spawn.Process(["/usr/bin/timeout", "2", "systemctl", *words], locations.SYSTEM_ENVIRONMENT)
    return process.communicate()[1].decode(errors="replace").strip()
