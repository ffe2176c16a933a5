"""Showing the keeper's notices while a command runs."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # Its wrapper imports enum.
import _thread
import os

from ..errors import BenchleaseError, printable
from ..protocol import requests
from .connection import ANSWER_SECONDS, Connection


class Notices:
    """A thread has the connection from `start` until `wait` returns True."""

    def __init__(self, keeper: Connection, lease_id: int) -> None:
        self._keeper, self._lease_id = keeper, lease_id
        self._busy = _thread.allocate_lock()
        self._shown: set[str] = set()

    def show(self, line: str) -> None:
        """Each only once, although a keeper that is restarted tells it again."""
        if line and line not in self._shown:
            self._shown.add(line)
            # The command may have made the terminal raw.
            end = "\r\n" if os.isatty(2) else "\n"
            os.write(2, f"benchlease: {printable(line)}{end}".encode())

    def start(self) -> None:
        self._busy.acquire()
        _thread.start_new_thread(self._follow, ())

    def _follow(self) -> None:
        # A shell in the lease takes the terminal, which puts this process in its background.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
        try:
            self._keeper.ask(requests.Watch(lease=self._lease_id), tell=self.show)
        except (BenchleaseError, OSError):  # The command doesn't depend on notices.
            self._keeper.close()
        finally:
            self._busy.release()

    def wait(self) -> bool:
        """After the command's end. False if the keeper doesn't answer."""
        return self._busy.acquire(timeout=ANSWER_SECONDS)
