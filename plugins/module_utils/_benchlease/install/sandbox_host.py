"""Make a host fit for sandboxes: CDI on in its Docker daemon."""

from __future__ import annotations

import http.client
import importlib.util
import json
import os
import re
import socket
import stat
from contextlib import closing
from pathlib import Path
from typing import Any

from ..errors import BenchleaseError
from . import files

SOCKET = "/var/run/docker.sock"
UNIT = "docker.service"
DAEMON_SECONDS = 120
FIRST_VERSION_WITH_CDI = 25


def converge(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    missing = sorted(package for name, package in options["packages"].items() if not importlib.util.find_spec(name))
    return {
        "changed": False,
        "missing_packages": missing,
        **(_switch_on(options, check_mode) if options["cdi"] else {}),
    }


def _ask(path: str) -> Any:
    """Without the SDK, which this host may not have yet."""
    try:
        with closing(http.client.HTTPConnection("docker")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(DAEMON_SECONDS)
            connection.sock.connect(SOCKET)
            connection.request("GET", path)
            response = connection.getresponse()
            if response.status != http.client.OK:
                raise http.client.HTTPException(response.read().decode(errors="replace").strip())
            return json.load(response)
    except (OSError, http.client.HTTPException) as error:
        raise BenchleaseError(
            "docker_unavailable",
            f"no answer from the Docker daemon at {SOCKET}: {error}",
            "Install Docker and start it. For Podman, set gpu_sandbox_host_cdi: false.",
        ) from None


class DaemonConfig:
    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # A link stays a link.
        exists = os.path.exists(self.path)
        self._status = os.stat(self.path) if exists else None
        self._content = Path(self.path).read_bytes() if exists else b""
        try:
            self.settings = json.loads(self._content) if self._content.strip() else {}
            if not isinstance(self.settings, dict) or not isinstance(self.settings.get("features") or {}, dict):
                raise ValueError("it, and its `features`, must be objects")
        except (ValueError, RecursionError) as error:
            hint = "Correct it; the daemon wouldn't start with it either. It can't have comments or a trailing comma."
            raise BenchleaseError("invalid_config", f"{path} isn't valid: {error}", hint) from None
        self.features = self.settings.get("features") or {}

    def _write(self, text: str, is_checked: bool) -> None:
        file = files.File(self.path, text, check=_validate if is_checked else None)
        if status := self._status:
            file = file._replace(mode=stat.S_IMODE(status.st_mode), owner=(status.st_uid, status.st_gid))
        file.write()

    def set_features(self, features: dict[str, object]) -> None:
        self._write(json.dumps({**self.settings, "features": features}, indent=2) + "\n", is_checked=True)

    def restore(self) -> None:
        if self._status:
            self._write(self._content.decode(errors="surrogateescape"), is_checked=False)
        else:
            files.remove(self.path)


def _validate(draft: str) -> None:
    files.run("dockerd", "--validate", "--config-file", draft)


def _unsupported(problem: str, hint: str) -> BenchleaseError:
    return BenchleaseError("cdi_unsupported", problem, hint)


def _switch_on(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    files.require_root("switching CDI on")
    info = _ask("/info")
    if info.get("CDISpecDirs") or "BuildahVersion" in info:  # Podman always has it on.
        return {"restarted": False}
    if (major := re.match(r"\d+", info["ServerVersion"])) and int(major[0]) < FIRST_VERSION_WITH_CDI:
        raise _unsupported(f"Docker {info['ServerVersion']} has no CDI", "Upgrade to Docker 25 or later.")
    config = DaemonConfig(options["daemon_config"])
    if config.settings.get("cdi-spec-dirs") in ([], [""]):
        raise _unsupported(f"{config.path} has an empty cdi-spec-dirs, which turns CDI off", "Take that setting out.")

    features = {**config.features, "cdi": True}
    if features != config.features and not check_mode:
        config.set_features(features)
    if not (info["LiveRestoreEnabled"] or options["may_stop_containers"]):
        _refuse_to_stop_containers()
    if not check_mode:
        _restart(config)
    diff = {"before_header": config.path, "after_header": config.path}
    return {
        "changed": True,
        "restarted": True,
        "diff": {**diff, "before": {"features": config.features}, "after": {"features": features}},
    }


def _refuse_to_stop_containers() -> None:
    if names := sorted(name.lstrip("/") for found in _ask("/containers/json") for name in found["Names"][:1]):
        raise BenchleaseError(
            "restart_needed",
            f"CDI takes effect when Docker is restarted, and that would stop {', '.join(names)}",
            "Restart it when that suits you, or set gpu_sandbox_host_may_stop_containers: true.",
        )


def _restart(config: DaemonConfig) -> None:
    try:
        _restart_unit()
    except BenchleaseError:
        config.restore()
        _restart_unit()
        raise
    if not _ask("/info").get("CDISpecDirs"):
        config.restore()
        raise _unsupported(
            f"the daemon has CDI off although {config.path} turned it on, so that file is as it was again",
            "If the daemon is started with --config-file, set gpu_sandbox_host_daemon_config to that.",
        )


def _restart_unit() -> None:
    # The unit allows only three starts a minute, and its socket fails with it.
    files.run("systemctl", "reset-failed", UNIT)
    files.run("systemctl", "restart", UNIT)
