"""Starting a lease's command where the other targets' cables are out of sight.

libftdi opens each cable of a kind in turn, and gives up at the first that it is denied. It finds them in sysfs, so
their directories are covered. Only root can make the mount namespace for that, and no process can be moved into one.
So the helper forks, becomes its caller in every respect, and runs the command's stub, which fetches the rest.
"""

from __future__ import annotations

import os
import re

from ..errors import BenchleaseError
from ..kernel import cgroup, namespaces, procfs, usb
from . import locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from .desk import Desk

RESOURCE_LIMITS = 16


def _impossible(reason: str) -> BenchleaseError:
    return BenchleaseError("cannot_hide", reason, "Select the cable, as with --busdev-num $BENCHLEASE_BUSDEV.")


def relaunch(desk: Desk, pid: int, address: str) -> Callable[[], dict[str, object]]:
    """The rest happens within the caller's reach, so it mustn't hold the ledger."""
    client, hardware = desk.caller.own_ancestor(pid), desk.state.hardware
    home = next(
        (run.cgroup for x in desk.state.held for run in x.runs if run.command == client and run.cgroup_id), None
    )
    if not home or not re.fullmatch("[0-9a-f]{1,32}", address):
        raise _impossible("the command isn't in a lease's cgroup")
    if (os.getsid(0), os.getpgid(0)) != (os.getsid(pid), os.getpgid(pid)):
        raise _impossible("sudo has given the helper a terminal of its own, as it does to log input or output")
    # Those of the leases that this one is inside of stay in sight too.
    enclosing = [x for x in desk.state.held if any(cgroup.is_within(home, outer) for outer in x.own_cgroups())]
    names = [name for lease in enclosing for name in desk.state.targets_of(lease)]
    hidden, shown = hardware.other_cables(names), [cable["port"] for name in names for cable in hardware.cables(name)]
    directories = {os.path.realpath(f"{usb.DEVICES}/{port}"): port in hidden for port in (*hidden, *shown)}
    return lambda: _start_stub(client, home, directories, address)


def _start_stub(client: str, home: str, directories: dict[str, bool], address: str) -> dict[str, object]:
    failure, failure_feed = os.pipe()
    if not (child := os.fork()):
        try:
            _become_stub(client, home, directories, address)
        except BaseException as error:
            os.write(failure_feed, str(error).encode())
        os._exit(1)
    os.close(failure_feed)
    with open(failure, "rb") as report:
        if reason := report.read():
            os.waitpid(child, 0)
            raise _impossible(reason.decode(errors="replace"))
    return {"pid": child}


def _become_stub(client: str, home: str, directories: dict[str, bool], address: str) -> NoReturn:
    """`directories` says of each whether to hide it."""
    import resource

    caller = procfs.pid_of(client)
    uid, gid, groups = procfs.uids(caller)[0], procfs.ids(caller, "Gid")[0], procfs.ids(caller, "Groups")
    if not cgroup.contains(home, os.getpid()):  # pam_systemd may have given sudo a session.
        cgroup.move(os.getpid(), home)
    for limit in range(RESOURCE_LIMITS):  # sudo has changed some.
        resource.setrlimit(limit, resource.prlimit(caller, limit))
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)

    namespaces.join(caller, "mnt")
    if not procfs.is_alive(client):  # Or else all that was read may be another user's.
        raise ProcessLookupError("the command has ended")
    namespaces.unshare_below("/sys")
    needed = [directory for directory, hide in directories.items() if not hide]
    for directory, hide in sorted(directories.items(), reverse=True):
        is_covered = os.path.ismount(directory)
        if is_covered and not hide:
            namespaces.uncover(directory)
        # A cable may be a hub, with one of ours behind it.
        elif hide and not is_covered and not any(cgroup.is_within(other, directory) for other in needed):
            namespaces.cover(directory)

    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    os.execve(locations.COMMAND, [locations.COMMAND, "--resume", address], locations.SYSTEM_ENVIRONMENT)
