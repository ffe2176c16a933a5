"""Make the kernel match the ledger and the hardware. Every crash heals through this one function."""

from __future__ import annotations

import os
import time

from ..errors import BenchleaseError
from ..kernel import cgroup, procfs
from . import keepers
from .guard import Guard
from .targets import Hardware

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .ledger import Lease, Ledger, Run
    from .targets import Node

STOP_SECONDS = 2
RETRY_SECONDS = 5


class BenchState:
    def __init__(self, leases: list[Lease], hardware: Hardware, guard_error: BenchleaseError | None) -> None:
        self.leases = leases
        self.hardware = hardware
        self.guard_error = guard_error


def mode_of(guard_error: BenchleaseError | None) -> dict[str, str]:
    if guard_error:
        return {"mode": "advisory", "reason": guard_error.msg}
    return {"mode": "kernel", "reason": "the guard is attached to the cgroup root"}


def reconcile(ledger: Ledger, config: Config) -> BenchState:
    leases = [lease for lease in ledger.leases() if _still_stands(ledger, config, lease)]
    ledger.commit()
    if leases:
        # From here on udev reports new nodes, so none slips between this look and the next.
        keepers.prepare()
    hardware = Hardware(config)
    guard_error = _enforce(leases, config, hardware)
    keepers.converge({lease.id: _order(lease) for lease in leases})
    return BenchState(leases, hardware, guard_error)


def boot_id() -> str:
    return procfs.read("/proc/sys/kernel/random/boot_id").decode().strip()


def _in_foreground(run: Run) -> bool:
    return run.boot == boot_id() and procfs.is_alive(run.runner) and procfs.is_alive(run.command)


def has_lapsed(lease: Lease) -> bool:
    in_term = lease.expires is not None and time.time() < lease.expires
    return not in_term and not any(map(_in_foreground, lease.runs))


def _still_stands(ledger: Ledger, config: Config, lease: Lease) -> bool:
    """Clear away the parts of a lease that are over, and the lease itself once nothing of it runs."""
    for run in list(lease.runs):
        if run.boot != boot_id() or cgroup.id_of(run.cgroup) != run.cgroup_id:
            ledger.remove_run(lease, run)

    if not lease.ending and (has_lapsed(lease) or any(name not in config["targets"] for name in lease.targets)):
        ledger.end(lease)

    for run in list(lease.runs):
        finished = lease.ending or not (_in_foreground(run) or cgroup.is_populated(run.cgroup))
        if finished and _stop(run):
            ledger.remove_run(lease, run)

    if lease.ending and not lease.runs:
        ledger.remove_lease(lease)
        return False
    return True


def _stop(run: Run) -> bool:
    if cgroup.contains(run.cgroup, os.getpid()):  # Called from inside the lease that ends.
        cgroup.move(os.getpid(), cgroup.mount_point())
    return cgroup.destroy(run.cgroup, STOP_SECONDS)


def _enforce(leases: list[Lease], config: Config, hardware: Hardware) -> BenchleaseError | None:
    holders: dict[Node, int] = {}
    for lease in leases:
        for name in config["targets"].keys() & lease.targets:
            for node in hardware.nodes(name):
                holders.setdefault(node, lease.id)
    members = {(lease.id, run.cgroup_id) for lease in leases for run in lease.runs}
    try:
        attached = Guard.attached()
        guard = attached or Guard.load()
        try:
            guard.enforce(holders, members)
            if not attached:
                guard.attach()
        finally:
            guard.close()
    except BenchleaseError as error:
        return error
    return None


def _order(lease: Lease) -> keepers.Order:
    if lease.ending:
        return time.time() + RETRY_SECONDS, [], lease.targets
    processes = [process for run in lease.runs if _in_foreground(run) for process in (run.runner, run.command)]
    # With no process left and no expiry, the lease ended just now: the keeper should act at once.
    return None if processes else lease.expires or 0.0, processes, lease.targets
