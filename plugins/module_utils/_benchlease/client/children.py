"""The process that becomes a lease's command. It waits while the keeper moves it into the lease."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from ..errors import BenchleaseError
from ..kernel import spawn
from .sudo import Helper

PR_SET_CHILD_SUBREAPER = 36
MAX_DESCRIPTORS = 250  # What one message can carry.


class Launch:
    """What the command gets, besides what a fork inherits."""

    def __init__(self, command: list[str], as_json: bool) -> None:
        self.command = command
        self.as_json = as_json  # How to say that it can't be run.
        # With SIGCHLD ignored, as a caller may leave it, there would be no status to wait for.
        self.ignored = [int(number) for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN]
        self.mask = list(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, ())))
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


class Child:
    """A fork of this process."""

    def __init__(self, launch: Launch) -> None:
        self._socket, theirs = _socket.socketpair()
        self.pid = os.fork()
        if not self.pid:
            self._socket.close()
            self._become(launch, theirs)
        theirs.close()

    @staticmethod
    def _become(launch: Launch, parent: _socket.socket) -> None:
        try:
            os.get_exec_path()  # Its first call imports a module, which can be done while the keeper works.
            with open(parent.detach(), "rb") as stream:
                environment = marshal.loads(stream.read())
            signal.signal(signal.SIGCHLD, signal.SIG_IGN if signal.SIGCHLD in launch.ignored else signal.SIG_DFL)
            spawn.become(launch.command, environment)
        except BenchleaseError as error:
            os._exit(error.report(launch.as_json))
        finally:
            os._exit(1)

    def start(self, environment: dict[bytes, bytes]) -> None:
        self._socket.sendall(marshal.dumps(environment))
        self._socket.close()

    def cancel(self) -> None:
        self._socket.close()
        spawn.wait(self.pid)


class HiddenChild(Child):
    """One that the helper has forked, out of the other cables' sight. See hide_cables.py."""

    def __init__(self, launch: Launch, helper: Helper, lease_id: int) -> None:
        from ..kernel import libc

        self._launch, self._directory = launch, os.getcwdb()
        self._descriptors = list(filter(_is_passed_on, map(int, os.listdir("/proc/self/fd"))))
        if len(self._descriptors) > MAX_DESCRIPTORS:
            raise _cannot_hide(f"it has more than {MAX_DESCRIPTORS} files open")
        libc.call("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # So that it is our child once the helper is gone.
        try:
            self._socket = helper.hide_cables(lease_id)
            said = self._socket.recv(4096)
        finally:
            helper.wait()
            libc.call("prctl", PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        if not said.isdigit():
            raise _cannot_hide(said.decode(errors="replace") or "the helper has ended")
        self.pid = int(said)

    def start(self, environment: dict[bytes, bytes]) -> None:
        os.umask(umask := os.umask(0))
        launch, numbers = self._launch, b"".join(one.to_bytes(4, sys.byteorder) for one in self._descriptors)
        context = launch.command, environment, self._descriptors, self._directory, umask, launch.ignored, launch.mask
        self._socket.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
        self._socket.sendall(marshal.dumps((*context, launch.as_json)))
        self._socket.close()


def _cannot_hide(reason: str) -> BenchleaseError:
    return BenchleaseError("cannot_hide", reason, "Select the cable, as with --busdev-num $BENCHLEASE_BUSDEV.")


def _is_passed_on(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:  # The listing's own.
        return False
