"""How Docker and Podman are set up, from their files. So it is known at boot, and no daemon is woken to ask."""

from __future__ import annotations

import glob
import json
import os
import re

from ..cdi.paths import DEFAULT_SPEC_DIRS
from ..kernel import procfs

DOCKER_CONFIG, DOCKER_PID_FILE = "/etc/docker/daemon.json", "/run/docker.pid"
PODMAN_CONFIG = "/etc/containers/containers.conf"


def _text(path: str) -> str:
    try:
        return procfs.read(path).decode(errors="replace")
    except OSError:
        return ""


def _dockers(key: str, flag: str) -> list[str]:
    """The values of one of its settings, from daemon.json and from the running daemon's command line."""
    try:
        settings = json.loads(_text(DOCKER_CONFIG).lstrip("\ufeff") or "{}")
        values = [value for value in settings.get(key) or () if isinstance(value, str)]
    except (ValueError, AttributeError, TypeError):  # The daemon wouldn't start with it either.
        values = []
    pid = _text(DOCKER_PID_FILE).strip()
    words = _text(f"/proc/{pid}/cmdline") if pid.isdigit() and _text(f"/proc/{pid}/comm") == "dockerd\n" else ""
    return values + re.findall(f"\0{flag}[=\0]([^\0]+)", words)


def _podmans(key: str) -> list[str]:
    """The texts in the last value of a key. Python 3.9 has no reader of TOML."""
    text = "\n".join(map(_text, [PODMAN_CONFIG, *sorted(glob.glob(f"{PODMAN_CONFIG}.d/*.conf"))]))
    values = re.findall(rf"(?m)^\s*{key}\s*=\s*(\[[^\]]*\]|\S+)", re.sub(r"(?m)#.*$", "", text))
    return re.findall(r"[\"']([^\"']+)[\"']", values[-1]) if values else []


def spec_dirs() -> list[str]:
    """A later one wins, so those that an engine names come after the default ones."""
    named = [*_podmans("cdi_spec_dirs"), *_dockers("cdi-spec-dirs", "--cdi-spec-dir")]
    by_real_path = {os.path.realpath(path): path for path in named if path.startswith("/")}
    return [*(path for path in DEFAULT_SPEC_DIRS if os.path.realpath(path) not in by_real_path), *by_real_path.values()]


def takes_slices() -> bool:
    """Whether a container's parent is given as a slice's name, and not as a path."""
    drivers = [*_dockers("exec-opts", "--exec-opt"), *_podmans("cgroup_manager")]
    return not any(driver.endswith("cgroupfs") for driver in drivers)
