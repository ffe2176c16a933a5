"""Runs on a bench: passes /run/faulty.sock to Docker, but fails one request for each pattern in /run/fault, in turn."""

import os
import re
import socket
import threading
from contextlib import suppress
from pathlib import Path

FAULT = Path("/run/fault")
RESTART = Path("/run/fault-restarts")  # Then the daemon gets the request, and is killed and started again.
FAILURE = b'HTTP/1.1 500 Failed\r\nContent-Length: 22\r\nConnection: close\r\n\r\n{"message":"injected"}'


def relay(source, destination):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            pattern, _, later = (FAULT.read_bytes() if FAULT.exists() else b"").partition(b"\n")
            if pattern and re.match(pattern, data):
                FAULT.write_bytes(later)
                if RESTART.exists():
                    RESTART.unlink()
                    destination.sendall(data)
                    os.system("systemctl kill -s KILL docker; systemctl reset-failed docker; systemctl restart docker")
                    break
                source.sendall(FAILURE)
                while source.recv(1 << 16):
                    pass
                break
            destination.sendall(data)
    # Also after a reset by a daemon that was killed, or the client would wait for the rest of its answer for good.
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)


with socket.create_server("/run/faulty.sock", family=socket.AF_UNIX) as server:
    while True:
        client, daemon = server.accept()[0], socket.socket(socket.AF_UNIX)
        daemon.connect("/run/docker.sock")
        for ends in ((client, daemon), (daemon, client)):
            threading.Thread(target=relay, args=ends).start()
