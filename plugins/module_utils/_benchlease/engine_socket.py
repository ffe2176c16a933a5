"""A request to a container engine on its Unix socket. HTTP/1.0 has no chunks, and a library would be a slow import."""

from __future__ import annotations

import _socket
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator


class Answer:
    """Raises OSError if the engine doesn't answer within `seconds`, or hangs up too early."""

    def __init__(
        self, path: str, method: str, target: str, body: bytes = b"", kind: str = "json", seconds: float | None = None
    ) -> None:
        self._socket, self._unread = _socket.socket(_socket.AF_UNIX), bytearray()
        self._left = float("inf")
        try:
            self._socket.settimeout(seconds)
            self._socket.connect(path)
            head = f"{method} {target} HTTP/1.0\r\nHost: engine\r\nContent-Type: application/{kind}\r\n"
            self._send(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            while b"\r\n\r\n" not in self._unread:
                if not self._receive():
                    raise ConnectionResetError("it hung up")
        except BaseException:
            self.close()
            raise
        received, _, self._unread = self._unread.partition(b"\r\n\r\n")
        first, *fields = received.decode(errors="replace").split("\r\n")
        self.status = int(first.split()[1])
        self.headers = {name.lower(): value.strip() for name, _, value in (field.partition(":") for field in fields)}
        self._left = float(self.headers.get("content-length", "inf"))

    def _send(self, request: bytes) -> None:
        try:
            self._socket.sendall(request)
        except ConnectionError:  # It may have refused ahead of the body's end, and said why.
            pass

    def _receive(self) -> bool:
        self._unread += (more := self._socket.recv(1 << 18))
        return bool(more)

    def read(self, size: float = float("inf")) -> bytes:
        """Less than `size` only at the end."""
        while len(self._unread) < (size := min(size, self._left)):
            if not self._receive():
                if self._left != float("inf"):
                    raise ConnectionResetError("it hung up")
                break
        data = bytes(self._unread[: int(min(size, len(self._unread)))])
        del self._unread[: len(data)]
        self._left -= len(data)
        return data

    def pass_input(self, descriptor: int) -> None:
        """For an exec: send all that can be read, and then the end."""
        try:
            while data := os.read(descriptor, 1 << 16):
                self._socket.sendall(data)
        except OSError:  # There is no such input, or the command has ended.
            pass
        try:
            self._socket.shutdown(_socket.SHUT_WR)
        except OSError:
            pass

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Answer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def frames(read: Callable[[int], bytes]) -> Iterator[tuple[int, bytes]]:
    """The output of a container without a terminal, each piece after the number of its stream."""
    while len(header := read(8)) == 8:
        yield header[0], read(int.from_bytes(header[4:], "big"))
