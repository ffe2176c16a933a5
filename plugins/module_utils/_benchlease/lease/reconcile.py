"""Make the kernel match the ledger and the hardware. Every crash heals through this one function."""

from __future__ import annotations

import os

from ..kernel import cgroup, procfs
from . import bells, enforcement, own_spec, queue, slices, terms
from .keepers import Keepers
from .state import BenchState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .ledger import Lease, Ledger, Run

STOP_SECONDS = 2


def reconcile(ledger: Ledger, config: Config) -> BenchState:
    places, keepers = ledger.places, Keepers(ledger.places)
    leases = [lease for lease in ledger.leases() if _still_stands(ledger, config, lease)]
    has_work = bool(leases) or any(target["require_lease"] for target in config["targets"].values())
    if has_work:
        keepers.prepare()  # From here on udev reports new nodes, so none slips between this look and the next.
    state = BenchState(ledger, config, leases)
    for lease in state.held:
        _follow_cables(ledger, state, lease)
    _serve_queue(ledger, state)
    ledger.commit()

    state.mode = enforcement.NOT_INSTALLED if places.is_own else enforcement.enforce(state, config)
    bells.converge(places, {lease: state.obstacles[lease.id] for lease in leases if lease.id in state.obstacles})
    keepers.converge({lease.id: terms.order(lease, config) for lease in leases}, keep_directory=has_work)
    if not places.is_own:
        own_spec.publish(config, state.hardware)
    return state


def _still_stands(ledger: Ledger, config: Config, lease: Lease) -> bool:
    """Clear away the parts of a lease that are over, and the lease itself once nothing of it runs."""
    for run in list(lease.runs):
        if run.boot != procfs.boot_id() or (run.cgroup_id and cgroup.id_of(run.cgroup) != run.cgroup_id):
            ledger.remove_run(lease, run)

    if lease.sandbox and not lease.ending:
        slices.review(ledger, lease)
    if not lease.ending and (lapse := terms.lapse(lease, config)):
        ledger.end(lease, lapse[0], detail=lapse[1])

    for run in list(lease.runs):
        goes_on = not lease.ending and (terms.in_foreground(run) or (run.cgroup_id and cgroup.is_populated(run.cgroup)))
        if not goes_on and _stop(run):
            ledger.remove_run(lease, run)

    if lease.ending and not lease.runs and (not lease.sandbox or slices.stop(lease, STOP_SECONDS)):
        ledger.remove_lease(lease)
        return False
    return True


def _stop(run: Run) -> bool:
    if not run.cgroup_id:
        procfs.kill(run.command)
        return True
    if cgroup.contains(run.cgroup, os.getpid()):  # Called from inside the lease that ends.
        cgroup.move(os.getpid(), cgroup.mount_point())
    return cgroup.destroy(run.cgroup, STOP_SECONDS)


def _follow_cables(ledger: Ledger, state: BenchState, lease: Lease) -> None:
    """Ports are numbered anew at each boot."""
    boot = procfs.boot_id()
    sightings = state.hardware.follow(state.targets_of(lease), lease.cables.get(boot, {}))
    if (cables := ({boot: sightings} if sightings else {})) != lease.cables:
        ledger.update(lease, cables=cables)


def _serve_queue(ledger: Ledger, state: BenchState) -> None:
    outcomes = queue.plan(state, state.leases)
    for lease in queue.in_turn(state.leases):
        outcome = outcomes[lease.id]
        if isinstance(outcome, queue.Obstacle):
            state.obstacles[lease.id] = outcome
        else:
            queue.grant(ledger, lease, outcome)
