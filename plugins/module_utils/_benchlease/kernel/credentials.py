"""Becoming a user for good."""

from __future__ import annotations

import errno
import os
import struct

from . import libc

PR_CAPBSET_DROP = 24
PR_SET_NO_NEW_PRIVS = 38
LINUX_CAPABILITY_VERSION_3 = 0x20080522


def become(uid: int, gid: int, groups: list[int]) -> None:
    """Take these ids, with no capability and no way to gain one. Needs SETUID, SETGID and SETPCAP."""
    for capability in range(64):
        try:
            libc.call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Past the kernel's last capability.
                raise
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    libc.call("capset", struct.pack("=Ii", LINUX_CAPABILITY_VERSION_3, 0), bytes(24))
    libc.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
