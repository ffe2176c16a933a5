"""A rule on a directory covers the device nodes in it, and an image can bring a node with any numbers."""

from __future__ import annotations

import os
import stat

from ...cdi import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .grants import Grant

# Every container has these: null, zero, full, random, urandom, tty, console and ptmx.
USUAL = {os.makedev(*numbers) for numbers in ((1, 3), (1, 5), (1, 7), (1, 8), (1, 9), (5, 0), (5, 1), (5, 2))}
PTS_MAJOR = 136


def refuse(grants: list[Grant]) -> None:
    """The daemon closes a device that it doesn't pass. So only one that is passed and not selected needs a search."""
    passed = {number for _, number in _nodes_under("/dev") if number and os.major(number) != PTS_MAJOR}
    if not (unselected := passed - USUAL - {grant.status.st_rdev for grant in grants if grant.is_device}):
        return
    for grant in grants:
        if grant.rule.is_devices or grant.rule.access == "list" or paths.is_kernels(grant.real_path):
            continue
        for path, number in _nodes_under(grant.real_path):
            if number in unselected or not number:
                problem = "is" if number else "can't be listed, and could hide"
                raise paths.unsafe(path, grant.rule.origin, f"{problem} a node of a device that wasn't selected")


def _nodes_under(top: str) -> Iterator[tuple[str, int]]:
    """Each with its device number. That is 0 for what can't be looked into, although the workload could get in."""
    pending = [top]
    while pending:
        try:
            status = os.lstat(path := pending.pop())
            if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
                yield from [(path, status.st_rdev)] * bool(status.st_rdev)
            elif stat.S_ISDIR(status.st_mode):
                pending += [f"{path}/{name}" for name in os.listdir(path)]
        except FileNotFoundError:
            continue
        except OSError:
            if not os.path.lexists(path) or os.access(path, os.X_OK) or os.lstat(path).st_uid == os.getuid():
                yield path, 0
