"""The workload's user and groups, from the image's own files. The C library would load the image's NSS modules."""

from __future__ import annotations

import os
import stat

from ...errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...cdi.requirements import Requirements

NOBODY = 65534
MAX_ID = 2**31 - 1
MAX_BYTES = 4 << 20


def _entries(path: str, fields: int) -> list[list[str]]:
    if not os.path.isfile(path):
        return []
    with open(path, encoding="utf-8", errors="replace") as file:
        rows = (line.split(":") for line in file.read(MAX_BYTES).splitlines())
    return [row for row in rows if len(row) == fields and _is_id(row[2])]


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= MAX_ID


def _id_of(name: str, entries: list[list[str]], what: str) -> int:
    if _is_id(name):
        return int(name)
    for entry in entries:
        if entry[0] == name:
            return int(entry[2])
    raise BenchleaseError("unknown_user", f"the image has no {what} named {name!r}", f"Give the {what} as a number.")


def device_groups(needs: Requirements) -> dict[int, str]:
    """By gid, the origin of each group that the specs add, or give a node that isn't open to all. Never root's."""
    groups = {gid: f"cdi:{file}" for gid, file in needs.gids.items()}
    for node in needs.nodes.values():
        gid = node.entry.get("gid")  # Not the node's own, which an image could choose.
        if gid and gid not in groups:
            wanted = stat.S_IROTH * ("r" in node.access) | stat.S_IWOTH * ("w" in node.access)
            if wanted & ~os.stat(node.path).st_mode:
                groups[gid] = f"node:{node.path}"
    return groups


class Identity:
    def __init__(self, user: str, is_tasks_user: bool, extra_groups: list[str]) -> None:
        """`user` is USER or USER:GROUP, by name or number, as Docker takes it."""
        users, groups = _entries("/etc/passwd", 7), _entries("/etc/group", 4)
        name, _, group = user.partition(":")
        self.uid = 0 if name in ("", "root") else _id_of(name, users, "user")
        if self.uid == 0 and not is_tasks_user:
            self.uid, group = NOBODY, str(NOBODY)
        elif self.uid == 0 and name != "root" and not _is_id(name):
            raise BenchleaseError(
                "unknown_user", f"the image makes the user {user!r} root", "Give a uid, or `user: root` if you mean it."
            )
        account = next((entry for entry in users if int(entry[2]) == self.uid and _is_id(entry[3])), None)
        self.gid = _id_of(group, groups, "group") if group else int(account[3]) if account else 0
        self.groups = {self.gid, *(_id_of(extra, groups, "group") for extra in extra_groups)}
        if account and not group:
            self.groups.update(int(entry[2]) for entry in groups if account[0] in entry[3].split(","))
        self.name = account[0] if account and account[0].isprintable() else "root" if not self.uid else f"uid{self.uid}"
        self._home = account[5] if account else ""

    def own_home(self) -> str | None:
        """The account's home, if the image has made one for it."""
        is_own = self._home.strip("/") and os.path.isdir(self._home) and os.stat(self._home).st_uid == self.uid
        return self._home if is_own and self._home.startswith("/") else None
