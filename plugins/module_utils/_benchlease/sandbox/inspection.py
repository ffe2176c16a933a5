"""Checks that the container is what the driver asked the daemon for."""

from __future__ import annotations

import os
import stat
from typing import TYPE_CHECKING

from ..cdi import paths
from ..errors import BenchleaseError
from ..kernel import procfs

if TYPE_CHECKING:
    from ..cdi.requirements import Requirements


def verify_own_mount(directory: str) -> None:
    """An image could put a link on the way, or cover the mount with a VOLUME that holds files of its own."""
    descriptor = os.open(directory, os.O_PATH)
    try:
        mounted_here = [mount_id for mount_id, mount_point in procfs.mounts() if mount_point == directory]
        is_genuine = os.path.realpath(directory) == directory and mounted_here == [procfs.mount_id(descriptor)]
    finally:
        os.close(descriptor)
    if not is_genuine:
        raise BenchleaseError(
            "unsafe_path",
            f"{directory} isn't the supervisor's own mount: the image has a link on the way, or a volume over it",
            f"Use an image with nothing at {os.path.dirname(paths.SUPERVISOR)}, and no link at /run.",
        )


def verify_injected(needs: Requirements) -> None:
    mount_points = {mount_point for _, mount_point in procfs.mounts()}
    missing = [need for need in needs.mounts.values() if os.path.realpath(need.path) not in mount_points]
    missing += [need for need in needs.nodes.values() if not _is_node(need.path)]
    if missing:
        raise BenchleaseError(
            "spec_mismatch",
            f"{missing[0].place} has {missing[0].path}, but the daemon didn't put that into the container",
            "The daemon used another spec. It may be too old for this one's cdiVersion; its log names what it skipped.",
        )


def _is_node(path: str) -> bool:
    return os.path.exists(path) and stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO)
