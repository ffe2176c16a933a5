"""The users and groups that a configuration names, as this bench knows them. A directory service may be slow."""

from __future__ import annotations

import grp
import os
import pwd

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .stored import Config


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


def named_in(config: Config) -> set[str]:
    return {*config["users"], *config["admins"], *(x for target in config["targets"].values() for x in target["users"])}


def of_user(uid: int, config: Config) -> frozenset[str]:
    """The configuration's accounts that cover a user. By number, so each spelling that the directory takes will do."""
    named = named_in(config)
    gids = groups_of(uid) if any(account.startswith("%") for account in named) else []
    return frozenset(x for x in named if (id_of(x) in gids if x.startswith("%") else id_of(x) == uid))
