"""Standing in for a command that runs in a lease: passing signals on, and ending as the command does."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # Its wrapper imports enum.
import _thread
import os
import select
import time

from ..kernel import procfs, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from .children import Child

JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT, signal.SIGSTOP, signal.SIGKILL}
# All but SIGCHLD are passed on. Job control goes to the whole process group anyway.
AWAITED = signal.valid_signals() - JOB_CONTROL
SI_KERNEL = 0x80
ENDERS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
BRIEF_SECONDS = 0.1  # A command that ends sooner is spared the cost of notices.


def hang_up_with_ssh() -> None:
    """Without a terminal, sshd sends no signal when the connection ends. It only closes the session's pipes."""
    if "SSH_CONNECTION" not in os.environ or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return
    pipes = [descriptor for descriptor in (1, 2) if _is_sessions_pipe(descriptor)]
    if pipes:

        def watch() -> None:
            poll = select.poll()
            poll.register(pipes[-1], 0)
            poll.poll()
            os.kill(os.getpid(), signal.SIGHUP)

        mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)  # The thread inherits this, and so takes no signal.
        _thread.start_new_thread(watch, ())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _is_sessions_pipe(descriptor: int) -> bool:
    try:
        ours, sessions = (os.readlink(f"/proc/{pid}/fd/{descriptor}") for pid in ("self", os.getsid(0)))
    except OSError:
        return False
    return ours == sessions and ours.startswith(("pipe:", "socket:"))


def run(child: Child, environment: dict[bytes, bytes], if_it_lasts: Callable[[], object]) -> int:
    """Start the command, and pass signals on until it ends. Returns its status, or its signal as a negative number."""
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    try:
        child.start(environment)
    except ConnectionError:  # It has been killed, as its status will say.
        pass
    brief_until: float | None = time.monotonic() + BRIEF_SECONDS
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)  # sudo is a child too.
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)
        if pid:
            continue
        if not brief_until:
            received = signal.sigwaitinfo(AWAITED)
        elif not (received := signal.sigtimedwait(AWAITED, max(0, brief_until - time.monotonic()))):
            brief_until = None
            if_it_lasts()
        if received and received.si_signo != signal.SIGCHLD:
            _pass_on(received.si_signo, received.si_code, child.pid)


def run_ssh(argv: list[str], stop: Callable[[], bool]) -> int:
    """Run the ssh of a command elsewhere, and return its status as a shell would give it.

    ssh passes no signal on, and would die of one. So the first has the keeper `stop` the command, and a second Ctrl-C
    ends ssh.
    """
    enders = {number for number in ENDERS if signal.getsignal(number) != signal.SIG_IGN}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited := {*enders, signal.SIGCHLD})
    pid, ender = spawn.start(argv, procfs.initial_environment(), (), False, enders), 0
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if (number := signal.sigwaitinfo(awaited).si_signo) == signal.SIGCHLD:
            continue
        if ender == number == signal.SIGINT or not (ender or stop()):
            os.kill(pid, signal.SIGKILL)
        ender = ender or number
    code = os.waitstatus_to_exitcode(ended[1])
    if ender and code in (-signal.SIGKILL, 128 + signal.SIGTERM):
        return 128 + int(ender)
    return code if code >= 0 else 128 - code


def _pass_on(number: int, origin: int, pid: int) -> None:
    """What a terminal sends has reached the command too, except a hang-up, which may be for us alone."""
    try:
        if origin != SI_KERNEL or number == signal.SIGHUP:
            os.kill(pid, number)
    except PermissionError:  # The command has become another user, and goes on as it would under `env`.
        pass


def exit_on_a_signal(status: int) -> None:
    """After the command's end: let the user cut short the wait for what it has left behind."""
    for number in ENDERS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: exit_as(status))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDERS)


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
