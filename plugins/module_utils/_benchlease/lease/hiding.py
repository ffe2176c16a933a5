"""Starting a lease's command where the other targets' cables are out of sight.

libftdi opens each cable of a kind in turn, and gives up at the first that it is denied. It finds them in sysfs, so
their directories are covered. Only root can make the mount namespace for that, and no process can be moved into one.
So the helper forks, becomes its caller in every respect, and runs the command's stub, which fetches the rest.

The calling process can change its mounts and its ids while the helper runs. So the new namespace is copied from the
one that sudo ran in, never from that process's, and its ids count only while they are still its user's.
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

    from .caller import Caller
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
    _refuse_other_mounts(desk.caller, pid)
    # Those of the leases that this one is inside of stay in sight too.
    enclosing = [x for x in desk.state.held if any(cgroup.is_within(home, outer) for outer in x.own_cgroups())]
    names = [name for lease in enclosing for name in desk.state.targets_of(lease)]
    hidden, shown = hardware.other_cables(names), [cable["port"] for name in names for cable in hardware.cables(name)]
    directories = {os.path.realpath(f"{usb.DEVICES}/{port}"): port in hidden for port in (*hidden, *shown)}
    return lambda: _start_stub(lambda: _become_stub(desk.caller, client, home, directories, address))


def _refuse_other_mounts(caller: Caller, pid: int) -> None:
    is_same = os.path.samestat(os.fstat(caller.mount_namespace), os.stat(f"/proc/{pid}/ns/mnt"))
    if not is_same or os.readlink(f"/proc/{pid}/root") != "/":
        raise _impossible("the command has other mounts than sudo had, or is in a chroot")
    if not namespaces.belongs_to_first_user_namespace(caller.mount_namespace):
        raise _impossible("the command is in a mount namespace that a user has made")


def _start_stub(become_stub: Callable[[], NoReturn]) -> dict[str, object]:
    failure, failure_feed = os.pipe()
    if not (child := os.fork()):
        try:
            become_stub()
        except BaseException as error:
            os.write(failure_feed, str(error).encode())
        os._exit(1)
    os.close(failure_feed)
    with open(failure, "rb") as report:
        if reason := report.read():
            os.waitpid(child, 0)
            raise _impossible(reason.decode(errors="replace"))
    return {"pid": child}


def _become_stub(caller: Caller, client: str, home: str, directories: dict[str, bool], address: str) -> NoReturn:
    """`directories` says of each whether to hide it."""
    import resource

    pid = procfs.pid_of(client)
    limits = [resource.prlimit(pid, limit) for limit in range(RESOURCE_LIMITS)]  # sudo has changed some of ours.
    uids, (gid, *_), groups = procfs.credentials(pid)
    if set(uids) != {caller.uid} or not procfs.is_alive(client):
        raise ProcessLookupError("the command has ended, or has become another user's")
    if not cgroup.contains(home, os.getpid()):  # pam_systemd may have given sudo a session.
        cgroup.move(os.getpid(), home)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)

    namespaces.setns(caller.mount_namespace)
    namespaces.unshare_below("/sys")
    needed = [directory for directory, hide in directories.items() if not hide]
    for directory, hide in sorted(directories.items(), reverse=True):
        is_covered = os.path.ismount(directory)
        if is_covered and not hide:
            namespaces.uncover(directory)
        # A cable may be a hub, with one of ours behind it.
        elif hide and not is_covered and not any(cgroup.is_within(other, directory) for other in needed):
            namespaces.cover(directory)

    for limit, values in enumerate(limits):
        resource.setrlimit(limit, values)
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(caller.uid, caller.uid, caller.uid)
    os.execve(locations.COMMAND, [locations.COMMAND, "--resume", address], locations.SYSTEM_ENVIRONMENT)
