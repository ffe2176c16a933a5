"""A sandbox's PID 1. It is confined as the workload is, passes signals on to the workload, and reaps orphans."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # Its wrapper imports enum.
import ctypes
import fcntl
import os
import termios

from ...config.locations import INIT_NAME
from ...kernel import libc, procfs

PR_SET_DUMPABLE = 4
PR_SET_NAME = 15


def hide_secrets() -> None:
    """Keep the workload from the runtime's path, which is in this process's arguments, and from its memory."""
    address, size = procfs.own_arguments()
    ctypes.memmove(address, INIT_NAME.encode().ljust(size, b"\0"), size)
    libc.call("prctl", PR_SET_NAME, INIT_NAME.encode(), 0, 0, 0)
    libc.call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)


def fork_workload(descriptors: list[int]) -> None:
    """Returns only in the child, which has the session and the terminal. The parent closes the `descriptors`."""
    if has_terminal := os.isatty(0):
        fcntl.ioctl(0, termios.TIOCNOTTY)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if workload := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        os._exit(_status_of(workload))
    os.setsid()
    if has_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _status_of(workload: int) -> int:
    """Wait for it. The status is as a shell would give it."""
    while True:
        if (number := signal.sigwaitinfo(signal.valid_signals()).si_signo) != signal.SIGCHLD:
            os.kill(workload, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == workload:
                status = os.waitstatus_to_exitcode(ended[1])
                return status if status >= 0 else 128 - status
