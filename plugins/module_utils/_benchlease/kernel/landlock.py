"""Landlock."""

from __future__ import annotations

import errno
import os
import struct

from . import libc

SYS_LANDLOCK_CREATE_RULESET = 444
SYS_LANDLOCK_ADD_RULE = 445
SYS_LANDLOCK_RESTRICT_SELF = 446
LANDLOCK_CREATE_RULESET_VERSION = 1
LANDLOCK_RULE_PATH_BENEATH = 1
LANDLOCK_RESTRICT_SELF_LOG_NEW_EXEC_ON = 1 << 1

ACCESS_FS_EXECUTE = 1 << 0
ACCESS_FS_WRITE_FILE = 1 << 1
ACCESS_FS_READ_FILE = 1 << 2
ACCESS_FS_READ_DIR = 1 << 3
ACCESS_FS_REMOVE_DIR = 1 << 4
ACCESS_FS_REMOVE_FILE = 1 << 5
ACCESS_FS_MAKE_DIR = 1 << 7
ACCESS_FS_MAKE_REG = 1 << 8
ACCESS_FS_MAKE_SOCK = 1 << 9
ACCESS_FS_MAKE_FIFO = 1 << 10
ACCESS_FS_MAKE_SYM = 1 << 12
ACCESS_FS_REFER = 1 << 13
ACCESS_FS_TRUNCATE = 1 << 14
ACCESS_FS_IOCTL_DEV = 1 << 15
ACCESS_FS_RESOLVE_UNIX = 1 << 16
# The rights that a rule on anything but a directory may have.
ACCESS_FILE = (
    ACCESS_FS_EXECUTE
    | ACCESS_FS_WRITE_FILE
    | ACCESS_FS_READ_FILE
    | ACCESS_FS_TRUNCATE
    | ACCESS_FS_IOCTL_DEV
    | ACCESS_FS_RESOLVE_UNIX
)

SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 0
SCOPE_SIGNAL = 1 << 1

FIRST_RIGHTS = ACCESS_FS_REFER - 1  # Every Landlock has these.
LATER_RIGHTS = {
    "refer": ACCESS_FS_REFER,
    "truncate": ACCESS_FS_TRUNCATE,
    "ioctl_dev": ACCESS_FS_IOCTL_DEV,
    "resolve_unix": ACCESS_FS_RESOLVE_UNIX,
}
SCOPES = {"abstract_unix_socket": SCOPE_ABSTRACT_UNIX_SOCKET, "signal": SCOPE_SIGNAL}


def abi_version() -> int:
    """0 where the kernel has no Landlock, or it is switched off or filtered."""
    try:
        return libc.call("syscall", SYS_LANDLOCK_CREATE_RULESET, 0, 0, LANDLOCK_CREATE_RULESET_VERSION)
    except OSError:
        return 0


def create_ruleset(handled_access_fs: int, scoped: int = 0) -> int:
    attr = struct.pack("=Q8xQ", handled_access_fs, scoped)
    return libc.call("syscall", SYS_LANDLOCK_CREATE_RULESET, attr, len(attr), 0)


def _is_known(access_fs: int, scoped: int = 0) -> bool:
    """A kernel with backports may lack some of what its ABI version promises, so each bit is tried."""
    try:
        os.close(create_ruleset(access_fs, scoped))
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.E2BIG):  # The latter where the struct has no `scoped`.
            raise
        return False
    return True


def known_access_fs() -> int:
    """Every file system right of the running kernel, also those newer than this file."""
    known, right = FIRST_RIGHTS, ACCESS_FS_REFER
    while (is_known := _is_known(right)) or right < ACCESS_FS_RESOLVE_UNIX:
        known |= right * is_known
        right <<= 1
    return known


def known_scopes() -> int:
    """Those of `SCOPES` that the running kernel has."""
    return sum(scope for scope in SCOPES.values() if _is_known(FIRST_RIGHTS, scope))


def add_path_rule(ruleset_fd: int, path_fd: int, allowed_access: int) -> None:
    attr = struct.pack("=Qi", allowed_access, path_fd)
    libc.call("syscall", SYS_LANDLOCK_ADD_RULE, ruleset_fd, LANDLOCK_RULE_PATH_BENEATH, attr, 0)


def restrict_self(ruleset_fd: int) -> None:
    """Where the kernel can audit denials, it is told to go on with that after an exec."""
    try:
        libc.call("syscall", SYS_LANDLOCK_RESTRICT_SELF, ruleset_fd, LANDLOCK_RESTRICT_SELF_LOG_NEW_EXEC_ON)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        libc.call("syscall", SYS_LANDLOCK_RESTRICT_SELF, ruleset_fd, 0)
