"""What a change of the configuration would do to the leases that stand."""

from __future__ import annotations

import json
import os
import time
from contextlib import closing
from typing import TYPE_CHECKING

from ..config import locations, stored
from ..errors import BenchleaseError
from ..kernel import clock, procfs
from ..ledger.store import Ledger
from ..rules import deadlines, reports
from ..rules.bench import Bench, Clock
from ..rules.targets import Hardware, Scan
from . import files, manifest

if TYPE_CHECKING:
    from ..config.stored import Config

END_SECONDS = 10


def _read(places: locations.Places, config: Config) -> Bench:
    """The ledger as it is now, under another configuration. Nothing is committed."""
    bench = Bench(Hardware(config, Scan()), Clock(time.time(), procfs.boot_id(), clock.boot_time()))
    if os.path.exists(places.ledger):
        with closing(Ledger(places.ledger)) as ledger:
            ledger.read_into(bench)
    bench.alive = {name for name in deadlines.watched(bench) if not name.startswith("/") and procfs.is_alive(name)}
    return bench


def refuse_to_disturb(places: locations.Places, config: Config) -> None:
    bench = _read(places, config)
    for lease in (deadlines.follow_clock(bench, lease) for lease in bench.holders()):
        if lease.is_over or deadlines.running_out(bench, lease):
            continue
        if lapse := deadlines.lapse(bench, lease):
            problem, remedy = f"would end ({lapse[1]})", "end it and stop its processes"
        elif config["is_detached"] and os.path.exists(locations.GUARD_PIN):
            problem, remedy = "would lose the guard", "leave it advisory"
        else:
            continue
        raise BenchleaseError(
            "target_leased",
            f"the lease on {lease.names} {problem}, and is held by {reports.summary(bench, lease)}",
            f"Wait for the lease to end, or set force: true to {remedy}.",
        )


def _installed_version() -> int:
    """Of the configuration. The installed release may not know this one's."""
    try:
        return int(json.loads(procfs.read(locations.SYSTEM.config))["version"])
    except (OSError, ValueError, LookupError, TypeError):
        return stored.VERSION


def end_all(no_targets: Config) -> None:
    """Have the installed release end every lease, by taking all targets away."""
    if _read(locations.SYSTEM, no_targets).leases and os.path.exists(locations.HELPER):
        present = stored.if_any(locations.SYSTEM) or no_targets
        grace = max([present["grace"], *(target["grace"] or 0 for target in present["targets"].values())])
        config: Config = {**no_targets, "require_kernel": False, "grace": grace, "version": _installed_version()}
        manifest.config_file(locations.SYSTEM.config, config).write()
        files.run("systemctl", "start", os.path.basename(manifest.UNIT))
        files.run(locations.HELPER, "reconcile")
        deadline = time.monotonic() + grace + END_SECONDS
        while _read(locations.SYSTEM, no_targets).leases and time.monotonic() < deadline:
            time.sleep(0.02)
