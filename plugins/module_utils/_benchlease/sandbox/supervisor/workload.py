"""The steps from root in the container to the workload, which the supervisor and a visit share."""

from __future__ import annotations

import errno
import os
import signal  # noqa: F401 - spawn.become imports it after Landlock has closed the runtime
import stat
import sys
import warnings  # noqa: F401 - and so does os.execvpe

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


def verify_runnable(program: str, environment: dict[str, str]) -> None:
    """Once the verdict is out, a failed exec may come too late for the task."""
    places = environment.get("PATH", os.defpath).split(":")
    problem = errno.ENOENT
    for candidate in [program] if "/" in program else [os.path.join(place, program) for place in places]:
        if os.path.isfile(candidate):
            problem = errno.EACCES
            try:
                os.close(os.open(candidate, os.O_RDONLY))
            except PermissionError:
                continue
            if os.access(candidate, os.X_OK):
                return
    raise spawn.cannot_execute(program, OSError(problem, os.strerror(problem)))


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    spawn.become(command, {os.fsencode(name): os.fsencode(value) for name, value in environment.items()})


def refuse(error: BenchleaseError) -> int:
    sys.stderr.write(error.as_lines())
    return REFUSED
