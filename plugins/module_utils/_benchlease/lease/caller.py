"""Who is asking the helper, and which of their processes it may move."""

from __future__ import annotations

import grp
import os
import pwd

from ..errors import BenchleaseError
from ..kernel import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def id_of(account: str) -> int | None:
    """The uid of a user, or the gid of a %group. None if the bench has no such account."""
    try:
        return grp.getgrnam(account[1:]).gr_gid if account.startswith("%") else pwd.getpwnam(account).pw_uid
    except KeyError:
        return None


def groups_of(uid: int) -> list[int]:
    """As a new login would have them."""
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return []
    return os.getgrouplist(account.pw_name, account.pw_gid)


class Caller:
    def __init__(self, uid: int) -> None:
        self.uid = uid
        self.name = user_name(uid)
        self.mount_namespace = os.open("/proc/self/ns/mnt", os.O_RDONLY)  # Where sudo ran, before the helper leaves it.

    def is_admin(self, config: Config) -> bool:
        return self.uid == os.geteuid() or self.is_among(config["admins"])  # Root, or the owner of the ledger.

    def may_lease(self, config: Config) -> bool:
        return self.uid == os.geteuid() or self.is_among([*config["users"], *config["admins"]])

    def is_among(self, accounts: list[str]) -> bool:
        """By number, so that a name matches in each spelling that the bench's directory of users takes."""
        if self.name in accounts:
            return True
        gids = {id_of(account) for account in accounts if account.startswith("%")}
        if gids and gids.intersection(groups_of(self.uid)):
            return True
        return any(id_of(account) == self.uid for account in accounts if not account.startswith("%"))

    def own_ancestor(self, pid: int) -> str:
        """The identity of a process that the helper descends from, and that is wholly the caller's."""
        ancestor = os.getppid()
        while ancestor > 1 and ancestor != pid:
            ancestor = procfs.parent(ancestor)
        process = procfs.identity(pid) if ancestor == pid and pid > 1 else None
        if not process or set(procfs.uids(pid)) != {self.uid}:
            raise BenchleaseError(
                "not_allowed",
                f"process {pid} isn't the process of {self.name} that called the helper",
                "Enter a lease with: benchlease run",
            )
        return process
