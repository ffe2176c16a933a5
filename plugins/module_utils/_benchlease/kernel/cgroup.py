"""The cgroup v2 file system. Functions take a cgroup's directory."""

from __future__ import annotations

import errno
import os
import sys
import time

from ..errors import BenchleaseError
from . import procfs

MOST_LISTED = 10_000
MAX_PATH_BYTES = 2048  # Well short of PATH_MAX, which the files of the cgroups below it must fit in.


def find_mount_point() -> str | None:
    paths = ("/sys/fs/cgroup", "/sys/fs/cgroup/unified")
    return next((path for path in paths if os.path.exists(f"{path}/cgroup.controllers")), None)


def mount_point() -> str:
    if path := find_mount_point():
        return path
    raise BenchleaseError(
        "no_cgroup2", "cgroup v2 isn't mounted under /sys/fs/cgroup", "Boot with systemd.unified_cgroup_hierarchy=1."
    )


def directory_of(pid: int) -> str:
    """Empty where the path is too long for the kernel to tell."""
    try:
        return (mount_point() + procfs.cgroup_of(pid)).rstrip("/")
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        return ""


def usable_directory_of(pid: int) -> str:
    """The same, for working in or below it. A user with a delegated cgroup can make a path of any length."""
    directory = directory_of(pid)
    if not 0 < len(os.fsencode(directory)) <= MAX_PATH_BYTES:
        message = f"the path of your cgroup is longer than {MAX_PATH_BYTES} bytes"
        raise BenchleaseError("invalid_request", message, "Run this from another cgroup.")
    return directory


def id_of(directory: str) -> int | None:
    try:
        return os.stat(directory).st_ino
    except (FileNotFoundError, NotADirectoryError):  # A controller's file can take the name of a cgroup that is gone.
        return None


def contains(directory: str, pid: int) -> bool:
    return is_within(directory_of(pid), directory)


def _write(path: str, value: object) -> None:
    with open(path, "r+b", buffering=0) as file:
        file.write(str(value).encode())


def move(pid: int, directory: str) -> None:
    _write(f"{directory}/cgroup.procs", pid)


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory}/")


def allow_children(directory: str, allowed: bool) -> None:
    _write(f"{directory}/cgroup.max.depth", "max" if allowed else 0)


def is_populated(directory: str) -> bool:
    try:
        return b"populated 1" in procfs.read(f"{directory}/cgroup.events")
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENODEV, errno.ENOTDIR):
            raise
        return False


def subtree(directory: str, most: int = MOST_LISTED) -> list[str]:
    """Parents first. A user can make cgroups without end, so only the `most` that are nearest."""
    found, pending = [], [directory]
    for path in pending:
        try:
            with os.scandir(path) as entries:
                pending += [entry.path for entry in entries if entry.is_dir()][: most - len(pending)]
        except OSError:  # It has just gone, or its path is too long.
            continue
        found.append(path)
    return found


def pids_in(directory: str, most_cgroups: int = MOST_LISTED) -> list[int]:
    """At or below it."""
    pids: list[int] = []
    for path in subtree(directory, most_cgroups):
        try:
            pids += filter(None, map(int, procfs.read(f"{path}/cgroup.procs").split()))  # 0 is of another namespace.
        except OSError:  # It has just gone, or has only threads.
            continue
    return pids


def _kill(directory: str) -> None:
    if os.path.exists(f"{directory}/cgroup.kill"):
        _write(f"{directory}/cgroup.kill", 1)
        return
    for pid in pids_in(directory, sys.maxsize):  # Kernels before 5.14.
        os.kill(pid, procfs.SIGKILL)


def _remove(directory: str) -> None:
    """By descriptors, since the paths below it can be too long to use."""
    for _, children, _, parent in os.fwalk(directory, topdown=False):
        for name in children:
            os.rmdir(name, dir_fd=parent)
    os.rmdir(directory)


def destroy(directory: str, seconds: float) -> bool:
    """Kill every process at or below a cgroup and remove it. False if some outlast the wait."""
    deadline, pause = time.monotonic() + seconds, 0.0005
    while os.path.exists(directory):
        if time.monotonic() > deadline:
            return False
        try:
            if is_populated(directory):
                _kill(directory)
            else:
                _remove(directory)
                continue
        except OSError as error:
            # Processes come and go, and systemd removes empty cgroups too.
            if error.errno not in (errno.ENOENT, errno.ENODEV, errno.ESRCH, errno.EBUSY):
                raise
        time.sleep(pause := min(1.5 * pause, 0.1))
    return True
