"""A connection to this bench's keeper. When the keeper is restarted, it connects and asks again."""

from __future__ import annotations

import _socket
import errno
import os
import select
import sys
import time

from .. import helper
from ..config import locations
from ..errors import BenchleaseError
from ..kernel import spawn
from ..protocol import framing
from .sudo import Helper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Protocol, TypeVar

    from ..protocol.requests import Request

    Reply = TypeVar("Reply")

    class Bench(Protocol):
        """This bench, or another over ssh."""

        def ask(self, request: Request[Reply], *, tell: Callable[[str], object] | None = None) -> Reply: ...


ANSWER_SECONDS = 60
NOT_LISTENING = (errno.ENOENT, errno.ECONNREFUSED)
MOST_LOSSES = 10  # In a row, with nothing heard from a keeper between them.
OWN_KEEPER_SECONDS = 2  # Then one more is started: the first may have met the last one on its way out.


class Connection:
    def __init__(self) -> None:
        self.places = locations.in_use()
        self.helper: Helper | None = None
        self._socket: _socket.socket | None = None
        self._unread = bytearray()

    def start(self, helper_stays: bool = False) -> None:
        """Start connecting, so that sudo works while the caller gets its request ready."""
        if os.geteuid() and not self.places.is_own:
            self.helper = Helper(helper_stays)

    def _connect(self) -> _socket.socket:
        if not self.helper:
            self.start()
        if self.helper:
            return self.helper.accept()
        ours, theirs = _socket.socketpair()
        try:
            self._join(theirs)
        finally:
            theirs.close()
        return ours

    def _join(self, theirs: _socket.socket) -> None:
        """Root, and a user with a ledger of their own, need no helper."""
        message = b"join\0%d" % os.geteuid()
        if not self.places.is_own:
            helper.tell_keeper(self.places.socket, message, helper.JOIN_SECONDS, theirs).close()
            return
        from ..config import stored

        stored.load(self.places)  # Says so if nothing is set up.
        directory = os.open(self.places.state, os.O_PATH)  # Its path may be too long for a socket's address.
        path = f"/proc/self/fd/{directory}/{os.path.basename(self.places.socket)}"
        try:
            helper.tell_keeper(path, message, 0, theirs).close()
        except OSError:
            _start_own_keeper()
            helper.tell_keeper(path, message, OWN_KEEPER_SECONDS, theirs).close()
        finally:
            os.close(directory)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        if self.helper:
            self.helper.wait()
        self._socket, self.helper, self._unread = None, None, bytearray()

    def exchange(self, line: bytes, deadline: float | None = None, cancel: Sequence[int] = ()) -> Iterator[bytes]:
        """Send a request's line, and yield each line of the answer.

        Raises TimeoutError if it is still queued at the deadline, and EOFError when a descriptor in `cancel` stirs.
        """
        first_sent, losses, is_queued = 0.0, 0, False
        while True:
            try:
                self._socket = self._socket or self._connect()
                _send(self._socket, framing.repeated(line, time.monotonic() - first_sent) if first_sent else line)
                first_sent = first_sent or time.monotonic()
                patience = time.monotonic() + ANSWER_SECONDS
                while True:
                    yield (answer := self._read_line(self._socket, deadline if is_queued else patience, cancel))
                    if not framing.is_waiting(answer):
                        return
                    is_queued, losses = True, 0
                    if self.helper:
                        self.helper.wait()  # So that a waiter is one process.
            except BenchleaseError:  # The helper didn't run. The next request starts another.
                self.close()
                raise
            except TimeoutError:
                self.close()
                if is_queued:
                    raise
                raise _unreachable(f"no answer within {ANSWER_SECONDS} s") from None
            except (ConnectionError, FileNotFoundError) as error:
                found_none = self.helper.wait() == 1 if self.helper else error.errno in NOT_LISTENING
                self.close()
                if (found_none and not (is_queued or self.places.is_own)) or (losses := losses + 1) == MOST_LOSSES:
                    raise _unreachable("nothing listens on its socket" if found_none else "it keeps ending") from None

    def _read_line(self, connection: _socket.socket, deadline: float | None, cancel: Sequence[int]) -> bytes:
        poll, searched = select.poll(), 0
        for descriptor in (connection.fileno(), *cancel):
            poll.register(descriptor, select.POLLIN)
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched, seconds = len(self._unread), 86400 if deadline is None else deadline - time.monotonic()
            if seconds <= 0:
                raise TimeoutError
            for descriptor, _ in poll.poll(min(seconds, 86400) * 1000):
                if descriptor in cancel:
                    raise EOFError
                if not (more := connection.recv(1 << 16)):
                    raise ConnectionResetError
                self._unread += more
        line, self._unread = bytes(self._unread[: end + 1]), self._unread[end + 1 :]
        return line

    def ask(
        self,
        request: Request[Reply],
        timeout: int | None = None,
        tell: Callable[[str], object] | None = None,
        since: float = 0,
    ) -> Reply:
        """The reply, or the keeper's error.

        While the request is queued, `tell` gets each line on whom it waits for. The `timeout` counts from `since`.
        """
        from ..protocol import errors, lines  # Only now, so that importing json doesn't hold sudo up.

        obstacle, deadline = "", (since or time.monotonic()) + timeout if timeout else None
        try:
            for line in self.exchange(lines.request_line(request), deadline):
                answer = lines.read_answer(line)
                if framing.is_waiting(line) and tell:
                    tell(answer)
                obstacle = answer
        except TimeoutError:
            raise errors.timeout(timeout or 0, obstacle) from None
        except KeyboardInterrupt:  # A clean-up may ask next, and the keeper answers in order.
            self.close()
            raise
        reply: Reply = answer
        return reply


def _send(connection: _socket.socket, line: bytes) -> None:
    try:
        connection.sendall(line)
    except ConnectionError:  # A keeper that has hung up may have said why.
        pass


def _unreachable(cause: str) -> BenchleaseError:
    hint = "Root: see `systemctl status benchlease`, or run the role again."
    return BenchleaseError("keeper_failed", f"the keeper can't be reached: {cause}", hint)


def _start_own_keeper() -> None:
    code = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    start = f"import sys; sys.path.append({code!r}); from _benchlease.keeper.main import main_without_root as m; m()"
    nothing = os.open(os.devnull, os.O_RDWR)
    try:
        spawn.wait(spawn.start([sys.executable, "-IS", "-c", start], os.environ, (nothing,) * 3, setsid=True))
    finally:
        os.close(nothing)
