"""Make the kernel match the ledger and the hardware. Every crash heals through this one function."""

from __future__ import annotations

import os
import sqlite3

from ..errors import BenchleaseError
from ..kernel import cgroup, procfs
from . import bells, enforcement, entry, own_spec, queue, slices, terms
from .faults import Faults
from .keepers import Keepers
from .state import BenchState
from .targets import Hardware

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .ledger import Lease, Ledger, Run
    from .targets import Sightings

STOP_SECONDS = 2


def reconcile(ledger: Ledger, config: Config, is_repeat: bool = False) -> BenchState:
    """A repeat within one request leaves out what only the hardware decides."""
    places, keepers = ledger.places, Keepers(ledger.places)
    try:
        state, has_work = _settle(ledger, config)
    except (sqlite3.DatabaseError, BenchleaseError):
        if not places.is_own:
            _guard_without_writing(ledger, config)
        raise
    leases, faults = state.leases, state.faults
    state.mode = enforcement.NOT_INSTALLED if places.is_own else enforcement.enforce(state, config)
    bells.converge(places, {x: state.obstacles[x.id] for x in leases if x.id in state.obstacles}, faults)
    orders = {x.id: faults.attempt(x.id, terms.order, x, config) or terms.order_to_retry(x) for x in leases}
    keepers.converge(orders, faults, keep_directory=has_work)
    if not places.is_own:
        entry.remove_abandoned(places, leases)
    if not (places.is_own or is_repeat):
        own_spec.publish(config, state.hardware)
    return state


def _settle(ledger: Ledger, config: Config) -> tuple[BenchState, bool]:
    """Bring the ledger up to date. Also says whether there is anything to guard."""
    faults = Faults()
    leases = [x for x in ledger.leases() if not faults.attempt(x.id, _clear_away, ledger, config, x)]
    has_work = bool(leases) or any(target["require_lease"] for target in config["targets"].values())
    if has_work:
        Keepers(ledger.places).prepare()  # From here on udev reports new nodes, so none slips between two looks.
    state = BenchState(ledger, config, leases, faults)
    for lease in state.held:
        if (cables := faults.attempt(lease.id, _sightings, state, lease)) not in (None, lease.cables):
            ledger.update(lease, cables=cables)
    _serve_queue(ledger, state)
    ledger.commit()
    return state, has_work


def _guard_without_writing(ledger: Ledger, config: Config) -> None:
    """A cable may be replugged, or the bench rebooted, while the disk is full or the ledger damaged."""
    ledger.roll_back()
    Keepers(ledger.places).prepare()
    try:
        state = BenchState(ledger, config, ledger.leases(), Faults())
    except (sqlite3.DatabaseError, BenchleaseError):
        enforcement.close_everything(Hardware(config, ledger.places.state), config)
        return
    for lease in state.held:
        state.faults.attempt(lease.id, _sightings, state, lease)
        lease.runs = list(filter(_has_its_cgroup, lease.runs))
    enforcement.enforce(state, config)


def _has_its_cgroup(run: Run) -> bool:
    return run.boot == procfs.boot_id() and (not run.cgroup_id or cgroup.id_of(run.cgroup) == run.cgroup_id)


def _clear_away(ledger: Ledger, config: Config, lease: Lease) -> bool:
    """Clear away the parts of a lease that are over, and the lease itself once nothing of it runs. True if it went."""
    terms.follow_clock(ledger, lease)
    for run in list(lease.runs):
        if not _has_its_cgroup(run):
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
        return True
    return False


def _stop(run: Run) -> bool:
    if not run.cgroup_id:
        procfs.kill(run.command)
        return True
    if cgroup.contains(run.cgroup, os.getpid()):  # Called from inside the lease that ends.
        cgroup.move(os.getpid(), cgroup.mount_point())
    return cgroup.destroy(run.cgroup, STOP_SECONDS)


def _sightings(state: BenchState, lease: Lease) -> dict[str, Sightings]:
    """Has the hardware follow the lease's cables. Ports are numbered anew at each boot."""
    boot = procfs.boot_id()
    sightings = state.hardware.follow(state.targets_of(lease), lease.cables.get(boot, {}))
    return {boot: sightings} if sightings else {}


def _serve_queue(ledger: Ledger, state: BenchState) -> None:
    outcomes = queue.plan(state, state.leases)
    for lease in queue.in_turn(state.leases):
        outcome = outcomes[lease.id]
        if isinstance(outcome, queue.Obstacle):
            state.obstacles[lease.id] = outcome
        else:
            queue.grant(ledger, lease, outcome)
