"""Reaching the keeper through sudo and the helper."""

from __future__ import annotations

import _socket  # `socket` takes as long to import as sudo takes to run.
import os
import select

from .. import helper
from ..config import locations
from ..errors import BenchleaseError
from ..kernel import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class Helper:
    """One run of the helper, which starts at once. With `stays`, it waits for `hide_cables` or `dismiss`."""

    def __init__(self, stays: bool) -> None:
        name = os.urandom(helper.NAME_BYTES // 2).hex().encode()
        self._listener = _socket.socket(_socket.AF_UNIX)
        self._listener.bind(helper.address_of(os.geteuid(), name))
        self._listener.listen(_socket.SOMAXCONN)
        (stdin, feed), (self._said, output) = os.pipe(), os.pipe()
        os.write(feed, name)
        command = [locations.SUDO, "-n", locations.HELPER] if os.geteuid() else [locations.HELPER]
        try:
            # A command that the helper starts must be in this session, to have its terminal.
            self._pid = spawn.start(command, locations.SYSTEM_ENVIRONMENT, (stdin, output, output), setsid=not stays)
        finally:
            _close([stdin, output] if stays else [stdin, output, feed])
        self._feed = [feed] if stays else []

    @property
    def is_waiting(self) -> bool:
        return bool(self._feed)

    def accept(self) -> _socket.socket:
        """The next connection that the helper makes. Raises ConnectionResetError if the helper was killed."""
        said, poll = b"", select.poll()
        poll.register(self._listener, select.POLLIN)
        poll.register(self._said, select.POLLIN)
        while True:
            if self._listener.fileno() in dict(poll.poll()):
                connection = _socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
                if helper.peer_of(connection)[1] == 0:
                    return connection
                connection.close()  # Anyone can connect to an abstract socket.
            elif more := os.read(self._said, 4096):
                said += more
            else:
                raise self._failure(said)

    def _failure(self, said: bytes) -> Exception:
        if not 0 <= (status := self.wait()) <= 128:
            return ConnectionResetError()
        return BenchleaseError(
            "helper_unavailable",
            f"this bench's helper didn't run for you: {said.decode(errors='replace').strip() or f'status {status}'}",
            "To use this bench you must be in the role's lease_confine_users, and sudo must work where you are.",
        )

    def hide_cables(self, lease_id: int) -> _socket.socket:
        """Have the helper fork a process for the lease's command. Returns the connection to that process."""
        os.write(self._feed[0], b"%d" % lease_id)
        self.dismiss()
        return self.accept()

    def dismiss(self) -> None:
        _close(self._feed)
        self._feed = []

    def wait(self) -> int:
        """Until sudo has ended. Returns its status."""
        self.dismiss()
        pid, self._pid = self._pid, 0
        try:
            return spawn.wait(pid) if pid else 0
        except ChildProcessError:  # SIGCHLD is ignored, or it was reaped with a command.
            return 0
        finally:
            _close([self._said] if pid else [])
            self._listener.close()


def _close(descriptors: Sequence[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
