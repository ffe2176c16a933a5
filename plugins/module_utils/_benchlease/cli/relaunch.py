"""Handing a command over to the stub that the helper starts out of the other cables' sight. See lease/hiding.py."""

from __future__ import annotations

import fcntl
import marshal
import os
import signal
import socket
import struct
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..kernel import libc, spawn
from . import runner

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from ..lease.client import Helper

PR_SET_CHILD_SUBREAPER = 36
MAX_DESCRIPTORS = 250  # What one message can carry.
STUB_SECONDS = 60
SETTABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def _peer(connection: socket.socket) -> tuple[int, int]:
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def _is_passed_on(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:  # The listing's own.
        return False


def prepare(helper: Helper, command: list[str], environment: dict[bytes, bytes]) -> Callable[[], NoReturn]:
    """Start the stub, or raise with nothing changed. The command runs only when the result is called."""
    descriptors = list(filter(_is_passed_on, map(int, os.listdir("/proc/self/fd"))))
    if len(descriptors) > MAX_DESCRIPTORS:
        raise BenchleaseError("cannot_hide", f"it has more than {MAX_DESCRIPTORS} files open", "Close some.")
    os.umask(umask := os.umask(0))
    ignored = [int(number) for number in SETTABLE if signal.getsignal(number) == signal.SIG_IGN]
    directory, address = os.getcwdb(), os.urandom(8).hex()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0benchlease-{address}")
        listener.listen()
        listener.settimeout(STUB_SECONDS)
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, runner.AWAITED)
        libc.call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # So that the stub is our child once the helper is gone.
        try:
            helper.start(setsid=False)
            stub = helper.ask("relaunch", pid=os.getpid(), address=address)["pid"]
            while _peer(connection := listener.accept()[0])[0] != stub:
                connection.close()
        except BaseException:
            signal.signal(signal.SIGCHLD, on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            raise
        finally:
            libc.call("prctl", PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    context = marshal.dumps((command, environment, descriptors, directory, umask, ignored, list(map(int, mask))))

    def run_command() -> NoReturn:
        with connection:
            socket.send_fds(connection, [b"."], descriptors)
            connection.sendall(context)
        runner.exit_as(runner.wait_and_forward(stub))

    return run_command


def resume(address: str) -> NoReturn:
    """The stub, which runs as the user."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0benchlease-{address}")
        if _peer(connection)[1] != os.getuid():
            raise BenchleaseError("not_allowed", "that command is another user's", "Use: benchlease run")
        received = socket.recv_fds(connection, 1, MAX_DESCRIPTORS)[1]
        with connection.makefile("rb") as stream:
            command, environment, numbers, directory, umask, ignored, mask = marshal.loads(stream.read())
    # First out of the way of the numbers that they are to get.
    copies = [fcntl.fcntl(one, fcntl.F_DUPFD_CLOEXEC, max(numbers, default=0) + 1) for one in received]
    for descriptor in {0, 1, 2, *received}:
        os.close(descriptor)
    for copy, number in zip(copies, numbers):
        os.dup2(copy, number)
    os.chdir(directory)
    os.umask(umask)
    for number in SETTABLE:
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    spawn.become(command, environment)
