"""When a lease is over, and what its keeper must watch to notice."""

from __future__ import annotations

import time

from ..kernel import clock, procfs
from . import durations, slices
from .keepers import ADDRESSES
from .ledger import clock_now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .keepers import Order
    from .ledger import Lease, Ledger, Run

RETRY_SECONDS = 5


def follow_clock(ledger: Ledger, lease: Lease) -> None:
    """A lease has as long left after the clock is set as before. Only across a reboot is the clock all there is."""
    if (known := lease.clock.get(procfs.boot_id())) is None:
        jump = min(0.0, time.time() - lease.started)  # A board with no battery boots in the past.
    elif not (jump := clock.jump_since(known)):
        return
    expires = lease.expires and lease.expires + jump
    ledger.update(lease, started=lease.started + jump, expires=expires, clock=clock_now())


def in_foreground(run: Run) -> bool:
    return run.boot == procfs.boot_id() and procfs.is_alive(run.runner) and procfs.is_alive(run.command)


def latest_end(lease: Lease, config: Config) -> float:
    return lease.started + config["max_duration"] if config["max_duration"] else float("inf")


def has_run_out(lease: Lease) -> bool:
    in_term = lease.expires is not None and time.time() < lease.expires
    if lease.client:
        return not (lease.boot == procfs.boot_id() and procfs.is_alive(lease.client) and (lease.wants or in_term))
    return not (in_term or lease.sandbox or any(map(in_foreground, lease.runs)))


def lapse(lease: Lease, config: Config) -> tuple[str, str] | None:
    """The event and its detail, if the lease is over."""
    if has_run_out(lease):
        if lease.client:
            return "left", "it stopped waiting, or didn't take its turn"
        return ("expired", "its time was up") if lease.token else ("finished", "")
    if gone := [name for name in lease.targets if name not in config["targets"]]:
        return "removed", f"{', '.join(gone)} is no longer a target"
    if not lease.client and time.time() >= latest_end(lease, config):
        return "expired", f"the bench's limit is {durations.as_text(config['max_duration'] or 0)}"
    return None


def order_to_retry(lease: Lease) -> Order:
    return time.time() + RETRY_SECONDS, [], [] if lease.wants else lease.targets


def order(lease: Lease, config: Config) -> Order:
    if lease.ending:
        return order_to_retry(lease)
    targets = [] if lease.wants else lease.targets
    if lease.client:
        return lease.expires, [lease.client] * 2, targets
    watched = [process for run in lease.runs if in_foreground(run) for process in (run.runner, run.command)]
    watched += [sign for sign in slices.signs_of_life(lease) for _ in range(2)]
    # With nothing left to watch and no expiry, the lease ended just now: the keeper should act at once.
    deadline = min(latest_end(lease, config), float("inf") if watched else lease.expires or 0.0)
    watched += [ADDRESSES] * 2 * any(config["targets"][name]["ports"] for name in targets)
    return None if deadline == float("inf") else deadline, watched, targets
