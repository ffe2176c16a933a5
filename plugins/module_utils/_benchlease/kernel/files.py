"""Device nodes, and files that change in one step."""

from __future__ import annotations

import os
import stat

from ..undo import Undo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def node_of(status: os.stat_result) -> tuple[int, int, int] | None:
    """Whether it is a block device, its major and its minor. None for any other file."""
    if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
        return stat.S_ISBLK(status.st_mode), os.major(status.st_rdev), os.minor(status.st_rdev)
    return None


def node_at(path: str) -> tuple[int, int, int] | None:
    try:
        return node_of(os.stat(path))
    except OSError:
        return None


def sysfs_link(node: tuple[int, int, int]) -> str:
    return "/sys/dev/{}/{}:{}".format("block" if node[0] else "char", *node[1:])


def stamp(path: str) -> tuple[int, int, int] | None:
    """A value that changes whenever the file does. None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass


def write_atomically(
    path: str,
    content: bytes,
    mode: int = 0o644,
    owner: tuple[int, int] = (-1, -1),
    check: Callable[[str], object] | None = None,
) -> None:
    """Replace a file, or leave it as it was. `check` gets the draft's path, and raises to keep that from landing."""
    # sudo, systemd, udev and readers of CDI specs all pass over a name like this.
    draft = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.draft")
    remove(draft)
    with Undo(lambda: remove(draft)):
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        if check:
            check(draft)
        os.rename(draft, path)
