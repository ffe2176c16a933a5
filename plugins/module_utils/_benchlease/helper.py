"""The one program in the sudoers entry. It connects its caller to the keeper, tells the keeper who that is, and exits.

The caller listens on an abstract socket, and writes that socket's name to standard input. So the connection is a
socket of root's making, also where sudo stands between the two to log their input and output.
"""

from __future__ import annotations

import _socket  # `socket` takes as long to import as the rest takes to run.
import os
import sys
import time

NAME_BYTES = 32
KEEPER_DIED = 3  # The status if a keeper was killed between our connect and our message. Another will come.
JOIN_SECONDS, RECONCILE_SECONDS = 10, 60  # To wait for the keeper's socket, which an upgrade may be about to make.


def address_of(uid: int, name: bytes) -> bytes:
    """With the uid in it, nobody can have the helper call on another user's command."""
    return b"\0benchlease-%d-%s" % (uid, name)


def peer_of(connection: _socket.socket) -> tuple[int, int]:
    """The pid and uid of the process at the other end."""
    pid, uid, _ = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid, uid


def tell_keeper(path: str, message: bytes, seconds: float, passed: _socket.socket | None = None) -> _socket.socket:
    """Send the keeper one message, and maybe a socket. Its answer, if any, comes on the socket that is returned."""
    keeper, deadline = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET), time.monotonic() + seconds
    while error := keeper.connect_ex(path):
        if time.monotonic() >= deadline:
            keeper.close()
            raise OSError(error, f"no keeper listens: {os.strerror(error)}")
        time.sleep(0.01)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, passed.fileno().to_bytes(4, sys.byteorder))] if passed else []
    keeper.sendmsg([message], rights)
    return keeper


def _call_back(uid: int, name: bytes) -> _socket.socket:
    caller = _socket.socket(_socket.AF_UNIX)
    caller.connect(address_of(uid, name))
    if peer_of(caller)[1] != uid:
        raise PermissionError("that socket is another user's")
    return caller


def _join(path: str) -> None:
    uid, name = int(os.environ.get("SUDO_UID", "0")), sys.stdin.buffer.read(NAME_BYTES)
    if not name:  # `benchlease doctor` is trying the sudoers entry.
        return
    caller = _call_back(uid, name)
    tell_keeper(path, b"join\0%d" % uid, JOIN_SECONDS, caller).close()
    caller.close()
    # A `run` keeps standard input open until it knows whether other cables must be hidden, and then names its lease.
    if lease := sys.stdin.buffer.read(20):
        from .hide_cables import start_command

        pid = peer_of(caller := _call_back(uid, name))[0]
        start_command(uid, pid, caller, tell_keeper(path, b"hide\0%d\0%d\0%d" % (uid, pid, int(lease)), JOIN_SECONDS))


def _reconcile(path: str) -> None:
    """For udev and for exempt services. Returns once a keeper has guarded what is there now, however many die first."""
    node = [os.environb.get(name, b"") for name in (b"DEVNAME", b"DEVLINKS")]
    message, answer = b"\0".join([b"reconcile", *(node if os.environ.get("ACTION") == "add" else [b"", b""])]), b""
    while not answer:
        try:
            answer = tell_keeper(path, message, RECONCILE_SECONDS).recv(1 << 16)
        except (ConnectionResetError, BrokenPipeError):
            continue
    if answer != b"ok":
        raise OSError(answer.decode())


def main(path: str, arguments: list[str]) -> int:
    """`path` is the keeper's socket. The sudoers entry allows no arguments, so `reconcile` is root's alone."""
    try:
        if arguments not in ([], ["reconcile"]):
            raise ValueError("this is the helper of the benchlease command; run: benchlease --help")
        (_reconcile if arguments else _join)(path)
    except (OSError, ValueError) as error:
        os.write(2, f"{error}\n".encode())
        return KEEPER_DIED if isinstance(error, (BrokenPipeError, ConnectionResetError)) else 1
    return 0
