"""The sudoers entry, for sudo or sudo-rs, and trying it as its users would."""

from __future__ import annotations

import grp
import pwd
import re
import subprocess
from typing import TYPE_CHECKING

from ..config.accounts import groups_of, id_of
from ..config.locations import HELPER, SUDO, SYSTEM_ENVIRONMENT
from . import files

if TYPE_CHECKING:
    from ..config.stored import Config

# The last rule that matches wins, and ~ sorts after every letter and digit.
PATH = "/etc/sudoers.d/~benchlease"
EARLIER_PATH = "/etc/sudoers.d/benchlease"  # Of release 0.1.0. Left there, it would let removed users in.
MEMBERS_TRIED = 3  # Of each group.
MOST_TRIED = 64
SUDO_SECONDS = 20


def entry(config: Config, notice: str) -> files.File:
    is_sudo_rs = files.run(SUDO, "--version").startswith("sudo-rs")
    # A command that the helper starts must stay on its user's terminal, and CI has none. sudo-rs never asks for one.
    settings = ["!use_pty"] if is_sudo_rs else ["!use_pty", "!requiretty"]
    lines = [f"Defaults!{HELPER} {setting}" for setting in settings]
    # The empty argument list keeps the helper's `reconcile` for root.
    accounts = sorted({_as_written(account, is_sudo_rs) for account in _accounts(config)})
    lines += [f'{account} ALL = (root) NOPASSWD: {HELPER} ""' for account in accounts]
    text = notice + "".join(f"{line}\n" for line in lines)
    return files.File(PATH, text, 0o440, check=lambda draft: files.run("visudo", "-cf", draft))


def _accounts(config: Config) -> list[str]:
    return sorted({*config["users"], *config["admins"]})


def _as_written(account: str, is_sudo_rs: bool) -> str:
    """In quotes, a name such as ALL is only a name. A number stands where sudo would compare the name wrongly."""
    number, is_group = id_of(account), account.startswith("%")
    if number is not None:
        own_spelling = "%" + grp.getgrnam(account[1:]).gr_name if is_group else pwd.getpwnam(account).pw_name
        # sudo-rs reads a name only up to a +, and in some releases up to an @ or a space.
        if account != own_spelling or (is_sudo_rs and re.search("[+@ ]", account)):
            return f"{'%' * is_group}#{number}"
    return f'"{account}"'


def refusals(config: Config) -> tuple[int, dict[str, str]]:
    """Run the helper through sudo as listed users. Returns how many were tried, and what sudo told those it refused."""
    users = list(dict.fromkeys(user for account in _accounts(config) for user in _users_in(account)))[:MOST_TRIED]
    return len(users), {user.pw_name: said for user in users if (said := _refusal_of(user))}


def _users_in(account: str) -> list[pwd.struct_passwd]:
    if id_of(account) is None:
        return []
    names = grp.getgrnam(account[1:]).gr_mem[:MEMBERS_TRIED] if account.startswith("%") else [account]
    return [pwd.getpwnam(name) for name in names if id_of(name) is not None]


def _refusal_of(user: pwd.struct_passwd) -> str:
    """As in CI, there is no terminal and no remembered password. The helper gets no address, and so does nothing."""
    try:
        done = subprocess.run(
            [SUDO, "-n", "-k", HELPER],
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=groups_of(user.pw_uid),
            cwd="/",
            env=SYSTEM_ENVIRONMENT,
            start_new_session=True,
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=SUDO_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no answer within {SUDO_SECONDS} s"
    return (done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}") if done.returncode else ""
