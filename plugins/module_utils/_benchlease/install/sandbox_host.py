"""Make a host fit for sandboxes: CDI on in its Docker daemon, and their way back after a reboot."""

from __future__ import annotations

import importlib.util
import os
import re
from typing import Any

from ..config.locations import ENGINE_SOCKETS
from ..errors import BenchleaseError
from ..hardware import engines
from ..sandbox import hosts
from ..undo import Undo
from . import files, sandbox_revival
from .daemon_config import BACKUP_SUFFIX, DaemonConfig

UNIT = "docker.service"
DAEMON_SECONDS = 120
FIRST_VERSION_WITH_CDI = 25


def converge(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    if options["state"] == "absent":
        files.require_root("switching CDI back")
        changed, missing = sandbox_revival.remove(check_mode), []
        result = _switch_back(options, check_mode)
    else:
        missing = [package for name, package in options["packages"].items() if not importlib.util.find_spec(name)]
        changed = sandbox_revival.install(check_mode)  # First, since a restart of the daemon needs it too.
        result = _switch_on(options, check_mode) if options["cdi"] else {}
    return {**result, "changed": changed or result.get("changed", False), "missing_packages": sorted(missing)}


def _ask(path: str) -> Any:
    try:
        return engines.get("docker", path, DAEMON_SECONDS)
    except OSError as error:
        raise BenchleaseError(
            "docker_unavailable",
            f"no answer from the Docker daemon at {ENGINE_SOCKETS['docker']}: {error}",
            "Install Docker and start it. For Podman, set gpu_sandbox_host_cdi: false.",
        ) from None


def _unsupported(problem: str, hint: str) -> BenchleaseError:
    return BenchleaseError("cdi_unsupported", problem, hint)


def _switch_on(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    files.require_root("switching CDI on")
    info = _ask("/info")
    if info.get("CDISpecDirs") or hosts.engine_of(info) == "podman":  # Podman always has it on.
        return {"restarted": False}
    if (major := re.match(r"\d+", info["ServerVersion"])) and int(major[0]) < FIRST_VERSION_WITH_CDI:
        raise _unsupported(f"Docker {info['ServerVersion']} has no CDI", "Upgrade to Docker 25 or later.")
    if hosts.is_snap(info):
        hint = "Refresh it to 28.2 or later, or set features.cdi in /var/snap/docker/current/config/daemon.json."
        raise _unsupported("this Docker is a snap with CDI off, and the role can't configure a snap", hint)
    config = DaemonConfig(options["daemon_config"])
    if config.settings.get("cdi-spec-dirs") in ([], [""]):
        raise _unsupported(f"{config.path} has an empty cdi-spec-dirs, which turns CDI off", "Take that setting out.")

    features = {**config.features, "cdi": True}
    if features != config.features and not check_mode:
        config.back_up()
        with Undo(lambda: files.remove(config.backup)):
            config.store(config.with_features(features))
    if names := _in_the_way_of_a_restart(info, options):
        raise BenchleaseError(
            "restart_needed",
            f"CDI takes effect when Docker is restarted, and that would stop {', '.join(names)}",
            "Restart it when that suits you, or set gpu_sandbox_host_may_stop_containers: true.",
        )
    if not check_mode:
        _restart(config)
    return {"changed": True, "restarted": True, "diff": config.diff(features)}


def _switch_back(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    """Only where we switched it on. Settings that were changed since then stay."""
    if not os.path.exists(os.path.realpath(options["daemon_config"]) + BACKUP_SUFFIX):
        return {"changed": False, "restarted": False}
    config = DaemonConfig(options["daemon_config"])
    earlier = DaemonConfig(config.backup)
    features = {name: value for name, value in config.features.items() if name != "cdi"}
    features.update({"cdi": earlier.features["cdi"]} if "cdi" in earlier.features else {})
    is_running = engines.is_docker_running()
    names = _in_the_way_of_a_restart(_ask("/info"), options) if is_running else []
    if not check_mode:
        if config.settings != earlier.with_features({**earlier.features, "cdi": True}):
            config.store(config.with_features(features))
        elif os.path.getsize(config.backup):
            os.rename(config.backup, config.path)
        else:
            files.remove(config.path)
        files.remove(config.backup)
        if is_running and not names:
            _restart_unit()
    warnings = [f"CDI stays on until Docker is restarted, which would stop {', '.join(names)}"] if names else []
    return {"changed": True, "restarted": is_running and not names, "diff": config.diff(features), "warnings": warnings}


def _in_the_way_of_a_restart(info: dict[str, Any], options: dict[str, Any]) -> list[str]:
    if info["LiveRestoreEnabled"] or options["may_stop_containers"]:
        return []
    return sorted(name.lstrip("/") for found in _ask("/containers/json") for name in found["Names"][:1])


def _restart(config: DaemonConfig) -> None:
    with Undo(_restart_unit, config.restore):
        _restart_unit()
    if not _ask("/info").get("CDISpecDirs"):
        with Undo(config.restore):
            raise _unsupported(
                f"the daemon has CDI off although {config.path} turned it on, so that file is as it was again",
                "If the daemon is started with --config-file, set gpu_sandbox_host_daemon_config to that.",
            )


def _restart_unit() -> None:
    # The unit allows only three starts a minute, and its socket fails with it.
    files.run("systemctl", "reset-failed", UNIT)
    files.run("systemctl", "restart", UNIT)
