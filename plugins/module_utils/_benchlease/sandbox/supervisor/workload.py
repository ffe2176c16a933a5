"""The steps from root in the container to the workload, which the supervisor and a visit share."""

from __future__ import annotations

import os
import stat
import sys
import warnings  # noqa: F401 - os.execvpe imports it after Landlock has closed the runtime

from ...kernel import credentials, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from ...errors import BenchleaseError

REFUSED = 125


def take_account(uid: int, gid: int, groups: list[int]) -> None:
    for descriptor in (0, 1, 2):
        status = os.fstat(descriptor)
        # The runtime gave these to root, and programs reopen them as /dev/stdout.
        if status.st_uid == 0 and (stat.S_ISFIFO(status.st_mode) or os.isatty(descriptor)):
            os.fchmod(descriptor, 0o666)
    credentials.become(uid, gid, groups)


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    spawn.become(command, {os.fsencode(name): os.fsencode(value) for name, value in environment.items()})


def refuse(error: BenchleaseError) -> int:
    sys.stderr.write(error.as_lines())
    return REFUSED
