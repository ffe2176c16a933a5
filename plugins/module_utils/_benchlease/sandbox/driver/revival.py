"""A service that starts the sandboxes which their engine failed to restart, as when it was up ahead of their specs."""

from __future__ import annotations

import os
import sys
import time

from ...config.locations import ENGINE_SOCKETS
from ...errors import BenchleaseError, printable
from .. import plan
from ..engine import Engine
from ..record import Sandbox
from .leases import Leases, local_engine

UNITS = "/etc/systemd/system"
LONGEST_PAUSE_SECONDS = 30


def unit_of(engine: str) -> str:
    return f"benchlease-sandboxes-{engine}.service"


def warnings_for(docker_host: str) -> list[str]:
    """For a sandbox that will need the service, if this host is its daemon's and lacks it."""
    engine = local_engine(docker_host)
    if not engine or os.path.exists(f"{UNITS}/{unit_of(engine)}"):
        return []
    return ["this sandbox may stay down after a reboot, until the role gpu_sandbox_host is applied to this host"]


def main(engine_name: str) -> int:
    """Returns when no sandbox is left waiting."""
    try:
        engine = Engine((engine_name,))
        listed = engine.sandbox_ids()
    except BenchleaseError as error:
        return error.report()
    for container in listed:
        # A process for each, since a lease is kept for as long as the process that asked for it lives.
        if not os.fork():
            _revive(engine, engine_name, container)
            return 0
    statuses = [os.wait()[1] for _ in listed]
    return int(any(statuses))


def _revive(engine: Engine, engine_name: str, container: str) -> None:
    name, pause, last_cause = container, 1, ""
    while True:
        try:
            sandbox = engine.find(container, may_be_id=True)
            name = sandbox.name
            if sandbox.failed_to_restart and engine.download(sandbox.id, plan.VERDICT) != plan.CALLED_OFF:
                _hold_its_lease(engine_name, sandbox)
                engine.ask("start", sandbox.id)
                sys.stderr.write(f"{name} is started\n")
            return
        except BenchleaseError as error:
            if error.code in ("missing_sandbox", "not_a_sandbox"):
                return
            if error.msg != last_cause:
                sys.stderr.write(f"{name} waits: {printable(error.msg)}\n")
            last_cause = error.msg
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def _hold_its_lease(engine_name: str, sandbox: Sandbox) -> None:
    """The keeper may have taken it for stopped, and ended the lease."""
    if leased := sandbox.summary.get("leased"):
        task = {"name": sandbox.name, "docker_host": f"unix://{ENGINE_SOCKETS[engine_name]}", "lease": {"purpose": ""}}
        Leases(task).hold({"targets": leased["targets"]}, [])
