"""Starting a lease's command in a mount namespace that hides the other targets' cables. The helper runs this.

libftdi opens each cable of a kind in turn, and gives up at the first that it is denied. It finds cables in sysfs, so
their directories are covered. Only root can make that namespace, and no process can be moved into one. So the helper
forks, and the child becomes the caller in every respect. Only then does it fetch the command from the caller.

The calling process can change its mounts and its ids meanwhile. So the new namespace is copied from the one that sudo
ran in, never from that process's, and its ids count only while they are still its user's.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import fcntl
import marshal
import os
import resource

from .errors import BenchleaseError
from .kernel import cgroup, namespaces, procfs, spawn, usb

RESOURCE_LIMITS = 16
MAX_DESCRIPTORS = 250  # What one message can carry.


def start_command(uid: int, pid: int, caller: _socket.socket, keeper: _socket.socket) -> None:
    """Fork the process that is to become the command. The caller is sent its pid, or else why there is none."""
    # From the keeper: `ok`, then the port of each cable, after a - to hide it or a + to show it.
    answer, *ports = keeper.recv(1 << 20).decode().split("\0")
    keeper.close()
    if os.fork():
        return
    try:
        if answer != "ok":
            raise PermissionError(answer or "the keeper was restarted")
        _refuse_other_surroundings(pid)
        _hide({os.path.realpath(f"{usb.DEVICES}/{port[1:]}"): port[0] == "-" for port in ports})
        _become_caller(uid, pid)
    except Exception as error:
        caller.sendall(str(error).encode(errors="replace"))
        os._exit(1)
    try:
        caller.sendall(b"%d" % os.getpid())
        _become_command(caller)
    finally:
        os._exit(1)


def _refuse_other_surroundings(pid: int) -> None:
    if (os.getsid(0), os.getpgid(0)) != (os.getsid(pid), os.getpgid(pid)):
        raise PermissionError("sudo has given the helper a terminal of its own, as it does to log input or output")
    if not namespaces.is_shared_with(pid, "mnt") or os.readlink(f"/proc/{pid}/root") != "/":
        raise PermissionError("the command has other mounts than sudo had, or is in a chroot")
    if not namespaces.are_mounts_roots_alone():
        raise PermissionError("the command is in a mount namespace that a user has made")


def _hide(directories: dict[str, bool]) -> None:
    """`directories` says of each whether to hide it."""
    namespaces.unshare_below("/sys")
    needed = [directory for directory, hide in directories.items() if not hide]
    for directory, hide in sorted(directories.items(), reverse=True):
        is_covered = os.path.ismount(directory)
        if is_covered and not hide:
            namespaces.uncover(directory)
        # A cable may be a hub, with one of ours behind it.
        elif hide and not is_covered and not any(cgroup.is_within(other, directory) for other in needed):
            namespaces.cover(directory)


def _become_caller(uid: int, pid: int) -> None:
    process = procfs.identity(pid)
    limits = [resource.prlimit(pid, limit) for limit in range(RESOURCE_LIMITS)]  # sudo has changed some of ours.
    home = cgroup.usable_directory_of(pid)
    uids, (gid, *_), groups = procfs.credentials(pid)
    if set(uids) != {uid} or not (process and procfs.is_alive(process)):
        raise ProcessLookupError("the command has ended, or has become another user's")
    if cgroup.directory_of(os.getpid()) != home:  # pam_systemd may have given sudo a session.
        cgroup.move(os.getpid(), home)
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):  # sudo may wait for them to close.
        os.dup2(nothing, stream)
    for limit, values in enumerate(limits):
        resource.setrlimit(limit, values)
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)


def _become_command(caller: _socket.socket) -> None:
    """As the user. client/children.py sends what is received here, once this process is in the lease."""
    _, rights, _, _ = caller.recvmsg(1, _socket.CMSG_SPACE(4 * MAX_DESCRIPTORS))
    received = [descriptor for _, _, data in rights for descriptor in memoryview(data).cast("i")]
    with open(caller.detach(), "rb") as stream:
        command, environment, numbers, directory, umask, ignored, mask, as_json = marshal.loads(stream.read())
    # First out of the way of the numbers that they are to get.
    copies = [fcntl.fcntl(one, fcntl.F_DUPFD_CLOEXEC, max(numbers, default=0) + 1) for one in received]
    for descriptor in {0, 1, 2, *received}:
        os.close(descriptor)
    for copy, number in zip(copies, numbers):
        os.dup2(copy, number)
    os.umask(umask)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        os.chdir(directory)
        spawn.become(command, environment)
    except (BenchleaseError, OSError) as error:
        os._exit(BenchleaseError.of(error).report(as_json))
