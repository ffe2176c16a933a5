"""The container engines that run as root on this bench."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..config.accounts import groups_of
from ..config.locations import ENGINE_SOCKETS
from ..engine_socket import Answer
from ..errors import BenchleaseError
from ..kernel import systemd
from ..rules.lease import Sandbox
from .engine_settings import DOCKER_PID_FILE

CHANGING = ("activating", "deactivating")
ANSWER_SECONDS = 1
STOP_SECONDS = 10
# By engine: where a container's cgroup is by default, with systemd's driver and with cgroupfs.
CGROUPS = {"docker": ("system.slice/docker-{}.scope", "docker/{}"), "podman": ("machine.slice/libpod-{}.scope",)}
CONTAINER = re.compile(r"/(docker-|libpod-)?([0-9a-f]{64})(?:\.scope)?(?=/|$)")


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


def get(engine: str, path: str, seconds: float = ANSWER_SECONDS, method: str = "GET") -> Any:
    """Without the SDK, which this host may lack. None if there is no such thing; an OSError if it doesn't say."""
    with Answer(ENGINE_SOCKETS[engine], method, path, seconds=seconds) as answer:
        body = answer.read()
    if answer.status not in (200, 204, 304, 404):
        raise OSError(body.decode(errors="replace").strip()[:500])
    try:
        return json.loads(body) if answer.status == 200 else None
    except ValueError:
        raise OSError("it hung up") from None


def container_at(directory: str) -> tuple[str, str] | None:
    """The engine and the id of the container that a cgroup is, or is in."""
    found = CONTAINER.search(directory)
    return ("podman" if found[1] == "libpod-" else "docker", found[2]) if found else None


def names(engine: str) -> dict[str, str]:
    """Of all its containers, by id. Unlike a question about one, this doesn't wait for a container that is starting."""
    if not os.path.exists(DOCKER_PID_FILE if engine == "docker" else ENGINE_SOCKETS[engine]):
        return {}
    listed = get(engine, "/containers/json?all=1", STOP_SECONDS) or ()
    return {found["Id"]: found["Names"][0].rpartition("/")[2] for found in listed if found["Names"]}


def stop(engine: str, container_id: str, seconds: int, otherwise: Callable[[], object]) -> None:
    """Begin to stop a container as `docker stop` does, so that its restart policy doesn't bring it back."""

    def ask() -> None:
        try:
            get(engine, f"/containers/{container_id}/stop?t={seconds}", seconds + STOP_SECONDS, "POST")
        except OSError:
            with suppress(OSError):
                otherwise()

    threading.Thread(target=ask, daemon=True).start()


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
