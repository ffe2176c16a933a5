"""The container engines that run as root on this bench."""

from __future__ import annotations

import json
import os

from ..errors import BenchleaseError
from . import units
from .caller import groups_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SOCKETS = {"docker": "/run/docker.sock", "podman": "/run/podman/podman.sock"}
DOCKER_PID_FILE = "/run/docker.pid"
CHANGING = ("activating", "deactivating")
ANSWER_SECONDS = 1


def is_controlled_by(engine: str, uid: int) -> bool:
    """Whoever may use its socket is as good as root."""
    try:
        status = os.stat(SOCKETS[engine])
    except (KeyError, OSError):
        return False
    return uid in (0, status.st_uid) or bool(status.st_mode & 0o020 and status.st_gid in groups_of(uid))


def refuse_unless_controlled(engine: str, uid: int) -> None:
    if not is_controlled_by(engine, uid):
        message = f"you don't control {SOCKETS.get(engine, engine)}"
        raise BenchleaseError("not_allowed", message, "Use become: true, or join the socket's group.")


def is_docker_running() -> bool:
    """Asking would start a daemon that someone has stopped. One that is stopping has stopped its containers first."""
    return os.path.exists(DOCKER_PID_FILE) and units.systemctl("is-active", "docker") not in CHANGING


def get(engine: str, path: str, seconds: float = ANSWER_SECONDS) -> Any:
    """Without the SDK, which this host may lack. None if there is no such thing; an OSError if it doesn't say."""
    import socket

    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        connection.connect(SOCKETS[engine])
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        with connection.makefile("rb") as answer:
            head, _, body = answer.read().partition(b"\r\n\r\n")
    status = head.split()[1:2]
    try:
        if status in ([b"200"], [b"404"]):
            return json.loads(body) if status == [b"200"] else None
    except ValueError:  # It was cut off.
        pass
    raise OSError(body.decode(errors="replace").strip()[:500] or "it hung up")


def inspect(engine: str, name: str) -> dict[str, Any] | None:
    """Empty if there is no such container, and None if the engine doesn't say."""
    try:
        return None if engine == "docker" and not is_docker_running() else get(engine, f"/containers/{name}/json") or {}
    except OSError:
        return None
