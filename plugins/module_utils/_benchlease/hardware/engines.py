"""The container engines that run as root on this bench."""

from __future__ import annotations

import json
import os
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from ..config.accounts import groups_of
from ..config.locations import ENGINE_SOCKETS
from ..errors import BenchleaseError
from ..kernel import systemd
from ..rules.lease import Sandbox

DOCKER_PID_FILE = "/run/docker.pid"
CHANGING = ("activating", "deactivating")
ANSWER_SECONDS = 1


def is_controlled_by(engine: str, uid: int) -> bool:
    """Whoever may use its socket is as good as root."""
    try:
        status = os.stat(ENGINE_SOCKETS[engine])
    except (KeyError, OSError):
        return False
    return uid in (0, status.st_uid) or bool(status.st_mode & 0o020 and status.st_gid in groups_of(uid))


def refuse_unless_controlled(engine: str, uid: int) -> None:
    if not is_controlled_by(engine, uid):
        message = f"you don't control {ENGINE_SOCKETS.get(engine, engine)}"
        raise BenchleaseError("not_allowed", message, "Use become: true, or join the socket's group.")


def is_docker_running() -> bool:
    """Asking would start a daemon that someone has stopped. One that is stopping has stopped its containers first."""
    return os.path.exists(DOCKER_PID_FILE) and systemd.systemctl("is-active", "docker") not in CHANGING


def get(engine: str, path: str, seconds: float = ANSWER_SECONDS) -> Any:
    """Without the SDK, which this host may lack. None if there is no such thing; an OSError if it doesn't say."""
    with closing(HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(seconds)
        connection.sock.connect(ENGINE_SOCKETS[engine])
        try:
            connection.request("GET", path)
            body = (response := connection.getresponse()).read()
        except HTTPException:
            raise OSError("it hung up") from None
    if response.status not in (200, 404):
        raise OSError(body.decode(errors="replace").strip()[:500])
    return json.loads(body) if response.status == 200 else None


def is_stopped_for_good(sandbox: Sandbox) -> bool:
    """False while its engine doesn't say."""
    try:
        if sandbox.engine == "docker" and not is_docker_running():
            return False
        details = get(sandbox.engine, f"/containers/{sandbox.name}/json")
    except OSError:
        return False
    if not details or not details["HostConfig"]["CgroupParent"].endswith(os.path.basename(sandbox.slice)):
        return True
    if details["State"]["Running"] or details["State"].get("Restarting"):
        return False
    # Podman answers during a shutdown, and at boot before the unit that restarts its containers has run.
    may_return = details["HostConfig"]["RestartPolicy"]["Name"] in ("always", "unless-stopped")
    return not (may_return and systemd.systemctl("is-system-running") in ("initializing", "starting", "stopping"))
