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


class Caller:
    def __init__(self, uid: int) -> None:
        self.uid = uid
        self.name = user_name(uid)

    def is_admin(self, config: Config) -> bool:
        if self.uid == 0 or self.name in config["admins"]:
            return True
        groups = os.getgrouplist(self.name, pwd.getpwuid(self.uid).pw_gid)
        return any(_gid(admin[1:]) in groups for admin in config["admins"] if admin.startswith("%"))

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


def _gid(group: str) -> int | None:
    try:
        return grp.getgrnam(group).gr_gid
    except KeyError:
        return None
