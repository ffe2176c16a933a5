"""What a holder's programs leave in the way of the next holder's: detached drivers, lock files and mounts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ..kernel import procfs, usb
from ..rules.targets import Node
from . import disks

LOCK_DIRECTORY = "/run/lock"


def detached(interfaces: Iterable[str]) -> list[str]:
    """openocd and its kin detach the kernel's driver, so that the cable's tty is gone."""
    return list(filter(usb.lacks_a_driver, interfaces))


def attach_drivers(interfaces: Iterable[str]) -> None:
    for interface in interfaces:
        with suppress(OSError):  # It has been unplugged.
            usb.attach_driver(interface)


def lock_files(nodes: Mapping[Node, str]) -> list[str]:
    """Of minicom and its kin, whose owners have ended. Only its own user or root can remove such a file."""
    paths = {spelling for path in nodes.values() for spelling in (path, os.path.realpath(path))}
    names = {name for path in paths for name in (os.path.basename(path), path.removeprefix("/dev/").replace("/", "_"))}
    return [path for name in names if _is_stale(path := f"{LOCK_DIRECTORY}/LCK..{name}")]


def _is_stale(path: str) -> bool:
    """Anyone can put anything there, so only a regular file is read."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        # A user's FUSE mount there could hold the keeper up.
        if procfs.mount_id(descriptor) != _mount_of_locks() or not os.path.isfile(f"/proc/self/fd/{descriptor}"):
            return False
        with open(os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            pid = b"".join(file.read(32).split()[:1])
        return not (pid.isdigit() and procfs.identity(int(pid)))
    except OSError:
        return False
    finally:
        os.close(descriptor)


def _mount_of_locks() -> int:
    directory = os.open(LOCK_DIRECTORY, os.O_PATH)
    try:
        return procfs.mount_id(directory)
    finally:
        os.close(directory)


def are_there(nodes: Mapping[Node, str]) -> bool:
    return bool(lock_files(nodes) or disks.mounts(nodes))


def clear(nodes: Mapping[Node, str]) -> None:
    for path in lock_files(nodes):
        with suppress(OSError):
            os.unlink(path)
    for mount in reversed(disks.mounts(nodes)):
        disks.unmount(mount)
