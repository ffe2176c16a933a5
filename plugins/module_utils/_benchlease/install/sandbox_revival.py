"""The service that brings sandboxes back after a reboot: a copy of the code, and a unit for each engine."""

from __future__ import annotations

import fcntl
import os
import shutil

from .. import sources
from ..config.locations import ENGINE_SOCKETS, SYSTEM_ENVIRONMENT
from ..sandbox.driver.revival import UNITS, unit_of
from . import files
from .manifest import PYTHON

# Not the leases' copy, which a host with only sandboxes lacks.
LIBRARY = "/usr/lib/benchlease-sandboxes"
PATH = f"{SYSTEM_ENVIRONMENT['PATH']}:/usr/local/bin:/snap/bin"
# By engine, the units in which it restarts its containers.
RESTARTERS = {"docker": ("docker.service", "snap.docker.dockerd.service"), "podman": ("podman-restart.service",)}
START = f"import sys; sys.path.append('{LIBRARY}'); from _benchlease.sandbox.driver.revival import main"
UNIT = """\
# Managed by benchlease.confine.gpu_sandbox_host.
[Unit]
Description=Start the sandboxes that {engine} failed to restart
After={restarters} benchlease.service
PartOf={restarters}

[Service]
Environment=PATH={path} DOCKER_HOST=unix://{socket}
# With this variable, Podman would leave its containers' monitors in this unit, to end with it.
UnsetEnvironment=INVOCATION_ID
ExecStart={python} -IBS -c "{start}; sys.exit(main('{engine}'))"
"""


def _units_of(engine: str) -> list[files.File | files.Link]:
    restarters, unit = RESTARTERS[engine], f"{UNITS}/{unit_of(engine)}"
    settings = {"path": PATH, "socket": ENGINE_SOCKETS[engine], "python": PYTHON, "start": START}
    text = UNIT.format(engine=engine, restarters=" ".join(restarters), **settings)
    links = [files.Link(f"{UNITS}/{restarter}.wants/{unit_of(engine)}", unit) for restarter in restarters]
    return [files.File(unit, text), *links]


def install(check_mode: bool) -> bool:
    """For the engines that this host has, if it runs systemd. Returns whether anything differed."""
    engines = [engine for engine in RESTARTERS if shutil.which(engine, path=PATH)]
    if not (engines and os.path.isdir("/run/systemd/system")):
        return False
    code = [files.File(f"{LIBRARY}/{name}", content.decode()) for name, content in sources.read().items()]
    wanted = [*code, *(entry for engine in engines for entry in _units_of(engine))]
    differing = [entry for entry in wanted if files.present(entry.path) != entry.wanted()]
    if differing and not check_mode:
        files.require_root("installing the service that restarts sandboxes")
        files.Directory(LIBRARY, 0o755).write()
        with open(os.open(f"{LIBRARY}/install.lock", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Another playbook may be at it too.
            for entry in differing:
                entry.write()
        files.run("systemctl", "daemon-reload")
    return bool(differing)


def remove(check_mode: bool) -> bool:
    """Returns whether anything was there."""
    engines = [engine for engine in RESTARTERS if os.path.exists(f"{UNITS}/{unit_of(engine)}")]
    is_there = bool(engines) or os.path.exists(LIBRARY)
    if is_there and not check_mode:
        for engine in engines:
            files.run("systemctl", "stop", unit_of(engine))
            unit, *links = _units_of(engine)
            for link in links:
                files.remove(link.path)
                files.remove_if_empty(os.path.dirname(link.path))
            files.remove(unit.path)
        shutil.rmtree(LIBRARY, ignore_errors=True)
        files.run("systemctl", "daemon-reload")
    return is_there
