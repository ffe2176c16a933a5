"""Disks that the kernel has in use. Through a mount, anyone can write to a board's disk without opening its node."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from ..kernel import libc, procfs
from ..rules.targets import Node

MNT_DETACH = 2


class Mount(NamedTuple):
    node: Node
    path: str  # Empty if it isn't among the bench's own mounts, or is another use, such as swap.
    uid: int  # To whom its files belong, as a desktop's automounter arranges.
    id: int = 0


def mounts(nodes: Mapping[Node, str]) -> list[Mount]:
    """The bench's own mounts of the disks among some nodes."""
    disks = {b"%d:%d" % node[1:]: node for node in nodes if node[0] == 1}
    found = []
    for number, path, device, rest in procfs.mounts() if disks else ():
        if device in disks:
            owner = re.search(rb"(?:^|,)(?:uid|user_id)=(\d+)", rest.split()[-1])
            found.append(Mount(disks[device], path, int(owner[1]) if owner else 0, number))
    return found


def _is_claimed(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL | os.O_NONBLOCK))
    except OSError as error:
        return error.errno == errno.EBUSY
    return False


def uses(nodes: Mapping[Node, str]) -> list[Mount]:
    """Those mounts, or else any other use: a mount in a container, or a detached one that still has open files."""
    return mounts(nodes) or [Mount(node, "", 0) for node, path in nodes.items() if node[0] == 1 and _is_claimed(path)]


def unmount(mount: Mount) -> None:
    """By a descriptor, since a user may be able to swap a part of the path for a link to another mount."""
    if mount.path in ("", "/"):
        return
    with suppress(OSError):
        descriptor = os.open(mount.path, os.O_PATH | os.O_NOFOLLOW)
        try:
            if procfs.mount_id(descriptor) == mount.id:
                libc.call("umount2", f"/proc/self/fd/{descriptor}".encode(), MNT_DETACH)
        finally:
            os.close(descriptor)  # If it was the last user, this writes everything out.
