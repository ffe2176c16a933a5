"""Namespaces and mounts."""

from __future__ import annotations

import os

from . import libc

CLONE_NEWNS = 0x20000
MS_RDONLY = 1
MS_SLAVE = 1 << 19
MNT_DETACH = 2
NS_GET_USERNS = 0xB701


def is_shared_with(pid: int, kind: str) -> bool:
    return os.stat(f"/proc/self/ns/{kind}").st_ino == os.stat(f"/proc/{pid}/ns/{kind}").st_ino


def are_mounts_roots_alone() -> bool:
    """Whether only the bench's root can change this process's mounts. Any user is root in a user namespace."""
    with open("/proc/self/ns/mnt", "rb") as namespace:
        owner = libc.call("ioctl", namespace.fileno(), NS_GET_USERNS)
    try:
        return os.path.samestat(os.fstat(owner), os.stat("/proc/1/ns/user"))
    finally:
        os.close(owner)


def join_first_mounts() -> None:
    """A lease hides cables, and a service may have a /dev of its own. Whoever acts for the bench must see it whole."""
    if not is_shared_with(1, "mnt"):
        with open("/proc/1/ns/mnt", "rb") as namespace:
            libc.call("setns", namespace.fileno(), 0)


def unshare_below(mount_point: str) -> None:
    """Mounts that this process makes there stay its own. Elsewhere, they still pass both ways."""
    libc.call("unshare", CLONE_NEWNS)
    libc.call("mount", None, os.fsencode(mount_point), None, MS_SLAVE, None)


def cover(directory: str) -> None:
    libc.call("mount", b"benchlease", os.fsencode(directory), b"tmpfs", MS_RDONLY, b"mode=555")


def uncover(directory: str) -> None:
    libc.call("umount2", os.fsencode(directory), MNT_DETACH)
