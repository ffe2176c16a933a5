"""Rules as they are in this container: opened, checked on what was opened, and handed to Landlock."""

from __future__ import annotations

import errno
import os
import stat
from typing import TYPE_CHECKING

from ..cdi import paths
from ..errors import BenchleaseError
from ..kernel import landlock as ll

if TYPE_CHECKING:
    from .rules import Rule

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
    "r": READ,
    "w": OVERWRITE,
    "ro": READ,
    "rw": READ | OVERWRITE | RESHAPE,
    "rw_existing": READ | OVERWRITE,
}
MAX_LINKS = 40


class Grant:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.descriptor = os.open(rule.path, os.O_PATH)
        self.real_path = os.readlink(f"/proc/self/fd/{self.descriptor}")
        self.status = os.fstat(self.descriptor)
        self.is_mounted_writable = not os.fstatvfs(self.descriptor).f_flag & os.ST_RDONLY

    @property
    def is_device(self) -> bool:
        return stat.S_ISCHR(self.status.st_mode) or stat.S_ISBLK(self.status.st_mode)

    def rights(self) -> int:
        rights = RIGHTS[self.rule.access]
        if rights and (self.is_device or (self.rule.writes and paths.is_within(self.real_path, "/dev"))):
            rights |= ll.ACCESS_FS_IOCTL_DEV
        return rights if stat.S_ISDIR(self.status.st_mode) else rights & ll.ACCESS_FILE


def open_grants(rules: list[Rule], runtime: str) -> list[Grant]:
    grants = []
    for rule in rules:
        try:
            grants.append(Grant(rule))
        except OSError as error:
            if not (rule.is_built_in and error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EACCES)):
                raise BenchleaseError(
                    "missing_path",
                    f"{rule.origin}: the workload's user can't reach {rule.path}: {error.strerror}",
                    "Paths are those inside the container. Correct this one, or mount something there.",
                ) from None
    writable = [grant for grant in grants if grant.rule.writes]
    for grant in grants:
        _check_location(grant, writable, runtime)
    return [grant for grant in grants if _holds_as_reported(grant, writable)]


def _links_on_the_way(path: str) -> list[str]:
    """Where each link that `path` leads through really is."""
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
    return links


def _check_location(grant: Grant, writable: list[Grant], runtime: str) -> None:
    rule = grant.rule
    if grant.real_path != rule.path:
        # The image chose its links, and must not choose devices or kernel files with them.
        if grant.real_path in paths.TOO_BROAD or (
            paths.is_kernels(grant.real_path) and not paths.is_kernels(rule.path)
        ):
            raise paths.unsafe(rule.path, rule.origin, f"leads to {grant.real_path} in this image")
        for link in _links_on_the_way(rule.path):
            if any(paths.is_within(link, other.real_path) for other in writable):
                raise paths.unsafe(rule.path, rule.origin, f"leads through {link}, a link that the workload can change")
    for private in (paths.SUPERVISOR, runtime):
        paths.refuse_exposure(grant.real_path, rule.origin, private)


def _holds_as_reported(grant: Grant, writable: list[Grant]) -> bool:
    """Landlock's rules only add up, and don't cover chmod. False for a built-in rule that a wider one replaces."""
    if grant.rule.writes:
        return True
    wider = next((other.rule for other in writable if paths.is_within(grant.real_path, other.real_path)), None)
    if grant.rule.is_built_in:
        return not wider
    is_file = stat.S_ISREG(grant.status.st_mode) or stat.S_ISDIR(grant.status.st_mode)
    if wider and (grant.is_mounted_writable or not is_file):
        cause = f"lies under {wider.path}, which is writable ({wider.origin})"
    elif is_file and grant.is_mounted_writable and grant.status.st_uid == os.getuid():
        cause = f"is mounted writable and belongs to the workload's uid {os.getuid()}, which could chmod it"
    else:
        return True
    raise BenchleaseError(
        "policy_conflict",
        f"{grant.rule.origin}: {grant.rule.path} should be read-only, but {cause}",
        "Mount it read-only or elsewhere, choose another `user`, or set `read_only: true`.",
    )


def enforce(grants: list[Grant], abi: int) -> None:
    """From here on, this process and all that it starts can use only these."""
    handled = ll.known_access_fs()
    scoped = ll.SCOPE_ABSTRACT_UNIX_SOCKET | ll.SCOPE_SIGNAL if abi >= ll.FIRST_ABI_WITH_SCOPES else 0
    ruleset = ll.create_ruleset(handled, scoped)
    for grant in grants:
        if rights := grant.rights() & handled:
            ll.add_path_rule(ruleset, grant.descriptor, rights)
    ll.restrict_self(ruleset)
