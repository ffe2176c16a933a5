"""The cgroups of exempt services."""

from __future__ import annotations

import os

from ..kernel import cgroup


def directories(units: list[str]) -> list[str]:
    """Of those that run. Only in the system's slice, since a user can give any name to a service of their own."""
    root, found = cgroup.find_mount_point(), []
    for unit in units if root else ():
        template, is_instance, _ = unit.partition("@")
        own_slice = "system-{}.slice/".format(template.replace("-", "\\x2d")) if is_instance else ""
        found.append(f"{root}/system.slice/{own_slice}{unit}")
    return list(filter(os.path.isdir, found))
