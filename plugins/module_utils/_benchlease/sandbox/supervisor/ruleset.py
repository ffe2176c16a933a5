"""Rules in Landlock's terms, each on an opened descriptor."""

from __future__ import annotations

import os
import stat

from ...cdi import paths
from ...kernel import landlock as ll
from ..rules import Rule

MAX_LINKS = 40
READ = ll.ACCESS_FS_READ_FILE | ll.ACCESS_FS_READ_DIR | ll.ACCESS_FS_EXECUTE | ll.ACCESS_FS_RESOLVE_UNIX
OVERWRITE = ll.ACCESS_FS_WRITE_FILE | ll.ACCESS_FS_TRUNCATE
RESHAPE = (
    ll.ACCESS_FS_MAKE_REG
    | ll.ACCESS_FS_MAKE_DIR
    | ll.ACCESS_FS_MAKE_SYM
    | ll.ACCESS_FS_MAKE_SOCK
    | ll.ACCESS_FS_MAKE_FIFO
    | ll.ACCESS_FS_REMOVE_FILE
    | ll.ACCESS_FS_REMOVE_DIR
    | ll.ACCESS_FS_REFER
)
RIGHTS = {
    "none": 0,
    "list": ll.ACCESS_FS_READ_DIR,
    "r": READ,
    "w": OVERWRITE,
    "ro": READ,
    "connect": READ,
    "rw": READ | OVERWRITE | RESHAPE,
    "rw_existing": READ | OVERWRITE,
}


def follow(path: str) -> tuple[str, list[str]]:
    """Where `path` leads, and where each link on the way really is."""
    links: list[str] = []
    here, remaining = "/", path.split("/")
    while remaining and len(links) <= MAX_LINKS:
        step = os.path.normpath(os.path.join(here, remaining.pop(0)))
        if os.path.islink(step):
            links.append(step)
            target = os.readlink(step)
            remaining[:0] = target.split("/")
            step = "/" if target.startswith("/") else here
        here = step
    return here, links


class Opened:
    """What a path led to. The workload, or another on the same volume, may be changing links meanwhile."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_PATH)
        self.real_path = os.readlink(f"/proc/self/fd/{self.descriptor}")
        self.status = os.fstat(self.descriptor)
        self.is_device = stat.S_ISCHR(self.status.st_mode) or stat.S_ISBLK(self.status.st_mode)


class Ruleset:
    def __init__(self) -> None:
        self._handled, self._scopes = ll.known_access_fs(), ll.known_scopes()
        self._descriptor = ll.create_ruleset(self._handled, self._scopes)

    def features(self) -> dict[str, bool]:
        """Whether this kernel enforces each right and scope that not every Landlock has."""
        kinds = ((ll.LATER_RIGHTS, self._handled), (ll.SCOPES, self._scopes))
        return {name: bool(bit & known) for bits, known in kinds for name, bit in bits.items()}

    def add(self, rule: Rule, target: Opened) -> None:
        if rights := _rights(rule, target) & self._handled:
            ll.add_path_rule(self._descriptor, target.descriptor, rights)

    def enforce(self) -> None:
        """From here on, this process and all that it starts can use only what was added."""
        ll.restrict_self(self._descriptor)


def _rights(rule: Rule, target: Opened) -> int:
    rights = RIGHTS[rule.access]
    if rights and (target.is_device or rule.writes):
        # Any other node is the image's, which chose its numbers.
        is_mounted_node = target.is_device and (rule.is_devices or rule.is_tasks_mount)
        if is_mounted_node or paths.is_within(target.real_path, "/dev"):
            rights |= ll.ACCESS_FS_IOCTL_DEV
    return rights if stat.S_ISDIR(target.status.st_mode) else rights & ll.ACCESS_FILE


def enforce_again(granted: list[dict[str, str]]) -> None:
    """A verdict's rules. One is left out if its checked path is gone, or has become a link."""
    ruleset = Ruleset()
    for entry in granted:
        try:
            target = Opened(entry["real_path"])
        except OSError:
            continue
        if target.real_path == entry["real_path"]:
            ruleset.add(Rule(entry["path"], entry["access"], entry["origin"]), target)
        os.close(target.descriptor)
    ruleset.enforce()
