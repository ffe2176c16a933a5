"""The outer process of `benchlease run`. It stays outside the lease, stands in for the command, and cleans up."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # Its wrapper imports enum, ahead of the helper's start.
import os

from ..errors import BenchleaseError
from ..kernel.descriptors import memfd_create
from ..lease.client import Helper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT, signal.SIGSTOP, signal.SIGKILL}
# All but SIGCHLD are passed on. Job control goes to the whole process group anyway.
AWAITED = signal.valid_signals() - JOB_CONTROL
SI_KERNEL = 0x80


class Runner:
    """Making one forks. It returns only in the child, which is to enter a lease, report it, and become the command."""

    def __init__(self) -> None:
        # With SIGCHLD ignored, as a caller may leave it, there would be no status to wait for.
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
        self._pid, self._note = os.getpid(), memfd_create("lease")
        self.lifeline, held_end = os.pipe()  # It becomes readable when the outer process has died.
        if child := os.fork():
            _stand_in_for(child, self._note)
        os.close(held_end)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def report(self, lease_id: int) -> None:
        if os.getppid() != self._pid:  # Its user has killed it, and doesn't expect the command to start.
            raise EOFError
        signal.signal(signal.SIGCHLD, self._on_child)
        os.write(self._note, b"%d" % lease_id)


def _stand_in_for(child: int, note: int) -> NoReturn:
    helper = Helper()
    try:
        helper.start()  # So that the target is free as soon as the command ends.
    except OSError:  # The child will meet the same fault, and tell.
        pass
    _hang_up_with_ssh()
    status = wait_and_forward(child)
    # Also if it has reported none: it may have died just before, or left a cgroup behind.
    _end_lease(helper, int(os.pread(note, 32, 0) or 0))
    exit_as(status)


def _end_lease(helper: Helper, lease_id: int) -> None:
    for _ in range(2):  # The one that has waited may have been killed. If another is too, the keeper ends the lease.
        try:
            notice = helper.ask("reconcile", lease=lease_id)["notice"]
        except (BenchleaseError, OSError) as error:
            if BenchleaseError.of(error).code == "helper_killed":
                continue
            return
        if notice:
            from .output import note

            note(notice)
        return


def _hang_up_with_ssh() -> None:
    """Without a terminal, sshd sends no signal when the connection ends. It only closes the session's pipes."""
    if "SSH_CONNECTION" not in os.environ or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return
    pipes = [descriptor for descriptor in (1, 2) if _is_sessions_pipe(descriptor)]
    if pipes:
        import _thread
        import select

        def watch() -> None:
            poll = select.poll()
            poll.register(pipes[-1], 0)
            poll.poll()
            os.kill(os.getpid(), signal.SIGHUP)

        _thread.start_new_thread(watch, ())


def _is_sessions_pipe(descriptor: int) -> bool:
    try:
        ours, sessions = (os.readlink(f"/proc/{pid}/fd/{descriptor}") for pid in ("self", os.getsid(0)))
    except OSError:
        return False
    return ours == sessions and ours.startswith(("pipe:", "socket:"))


def wait_and_forward(child: int) -> int:
    while True:
        received = signal.sigwaitinfo(AWAITED)
        if received.si_signo == signal.SIGCHLD:
            pid, status = os.waitpid(child, os.WNOHANG)
            if pid:
                return os.waitstatus_to_exitcode(status)
        # What a terminal sends has reached the command too, except a hang-up, which may be for us alone.
        elif received.si_code != SI_KERNEL or received.si_signo == signal.SIGHUP:
            try:
                os.kill(child, received.si_signo)
            except PermissionError:  # The command has become another user, and goes on as it would under `env`.
                pass


def exit_as(status: int) -> NoReturn:
    """As the command did, also by a signal, so that a shell loop stops on Ctrl-C."""
    if (number := -status) > 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        os.kill(os.getpid(), number)
    os._exit(status)
