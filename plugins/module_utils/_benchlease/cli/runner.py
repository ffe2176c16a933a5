"""The outer process of `benchlease run`. It stays outside the lease, stands in for the command, and cleans up."""

from __future__ import annotations

import os
import resource
import signal

from ..errors import BenchleaseError
from .client import Helper

FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
SI_KERNEL = 0x80


def continue_in_child() -> None:
    """Returns only in the child, which is to enter the lease and become the command."""
    # With SIGCHLD ignored, as a caller may leave it, there would be no status to wait for.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*FORWARDED, signal.SIGCHLD})
    child = os.fork()
    if not child:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    status = _wait_and_forward(child)
    try:
        Helper().ask("reconcile")
    except BenchleaseError:
        # If the child got no lease, it has said why. If it did, the keeper ends that when we exit.
        pass
    if status < 0:
        _die_of(-status)
    os._exit(status)


def _wait_and_forward(child: int) -> int:
    while True:
        received = signal.sigwaitinfo({*FORWARDED, signal.SIGCHLD})
        if received.si_signo == signal.SIGCHLD:
            pid, status = os.waitpid(child, os.WNOHANG)
            if pid:
                return os.waitstatus_to_exitcode(status)
        # What a terminal sends has reached the command too, except a hang-up, which may be for us alone.
        elif received.si_code != SI_KERNEL or received.si_signo == signal.SIGHUP:
            os.kill(child, received.si_signo)


def _die_of(number: int) -> None:
    """End as the command did, so that a shell loop stops on Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
