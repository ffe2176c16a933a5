"""On a bench: a process inside a lease that joins a private socket, which ssh forwards to, with the lease's port.

sshd is outside the lease, so it can't connect to that port itself.
"""

from __future__ import annotations

import os
import signal
import socket
import threading
from contextlib import suppress

from ..kernel import spawn


class Relay:
    """`ports` are by their sockets' paths. The process ends with `stop`, or with this one."""

    def __init__(self, ports: dict[str, int]) -> None:
        listeners = {socket.socket(socket.AF_UNIX): item for item in ports.items()}
        for listener, (path, _) in listeners.items():
            listener.bind(path)
            listener.listen()
        alive, self._alive = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                _serve({listener: port for listener, (_, port) in listeners.items()}, alive)
            finally:
                os._exit(0)
        os.close(alive)
        for listener in listeners:
            listener.close()

    def stop(self) -> None:
        os.close(self._alive)
        with suppress(ChildProcessError):  # It has been killed, and reaped with the command.
            spawn.wait(self.pid)


def _serve(listeners: dict[socket.socket, int], alive: int) -> None:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTERM):  # The command may outlive these.
        signal.signal(number, signal.SIG_IGN)
    kept = {alive, *(listener.fileno() for listener in listeners)}
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
        with suppress(OSError):
            os.close(descriptor)
    for listener, port in listeners.items():
        threading.Thread(target=_accept, args=(listener, port), daemon=True).start()
    os.read(alive, 1)


def _accept(listener: socket.socket, port: int) -> None:
    while True:
        threading.Thread(target=_join, args=(listener.accept()[0], port), daemon=True).start()


def _join(client: socket.socket, port: int) -> None:
    with client, suppress(OSError), socket.create_connection(("localhost", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Debuggers send small packets, and wait.
        (back := threading.Thread(target=_copy, args=(server, client), daemon=True)).start()
        _copy(client, server)
        back.join()


def _copy(source: socket.socket, destination: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
