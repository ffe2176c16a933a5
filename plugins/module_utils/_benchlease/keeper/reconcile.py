"""The keeper's state, and the one reconcile that makes the kernel match the ledger and the hardware."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from ..config import settings
from ..config.locations import ENGINE_SOCKETS, Places
from ..errors import BenchleaseError
from ..guard import cgroups
from ..guard.enforcement import Enforcer
from ..hardware import cdi_spec
from ..hardware.scan import Scanner
from ..kernel import clock, network, procfs
from ..ledger.store import Ledger
from ..rules import cables, chores, deadlines, gpus, idleness, queue
from ..rules.bench import Bench, Clock
from ..rules.lease import Lease, State
from ..rules.targets import Hardware, Scan
from . import journal
from .chores import Chores
from .exemptions import ExemptContainers
from .jobs import RETRY_SECONDS, Jobs
from .locks import Locks
from .threads import in_thread, start_task
from .usage import UsageReader
from .watches import Watches

Result = TypeVar("Result")

LONGEST_SLEEP = 10  # While there are leases: the clock may be set, or the bench suspended.
LOCK_SECONDS = 0.25  # Nothing tells when someone else's flock comes free.
SCAN_SECONDS = 2  # A request waits no longer for a scan, and goes by the one before.


class Keeper:
    def __init__(self, places: Places) -> None:
        self.places = places
        self._boot = procfs.boot_id()
        self._nothing_scanned = Hardware(settings.checked_config({}), Scan())
        self.bench = Bench(self._nothing_scanned, self._read_clock())
        self.ledger, self.locks, self.enforcer = Ledger(places.ledger), Locks(places.is_own), Enforcer()
        self.faults: dict[int, BenchleaseError] = {}  # By lease. Such a lease keeps its targets, and is tried again.
        self.abandoned: set[str] = set()  # Cgroups of commands, which the last keeper never committed.
        self.after_reconcile: set[Callable[[], None]] = set()
        self._scanner, self._watches = Scanner(places), Watches()
        self._scan_error: BenchleaseError | None = None
        self._ledger_error: BenchleaseError | None = None
        self._one_scan_at_a_time = asyncio.Lock()
        self._next_scan: asyncio.Task[None] | None = None
        self._scan_is_due = float("inf")
        self._chores = Chores(places, self.bench, self.change, partial(self.rescan, is_patient=True))
        self._jobs = Jobs(self.change, self.reconcile, self._chores.carry_out, self.enforcer.opened_at)
        self._exempt_containers = ExemptContainers(self.bench, self.reconcile)
        self.usage = UsageReader(self.ledger)
        self._timer: asyncio.TimerHandle | None = None
        self._preparation: asyncio.Future[None] | None = None
        self._is_new = True

        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._watches.fileno(), self.reconcile)
        if not places.is_own:
            self._addresses = network.address_changes()
            self._loop.add_reader(self._addresses, self._on_address_change)

    def current(self) -> Bench:
        """For reading, with its clock brought up to date."""
        self.bench.clock = self._read_clock()
        return self.bench

    def _read_clock(self) -> Clock:
        return Clock(time.time(), self._boot, clock.boot_time())

    def _on_address_change(self) -> None:
        with suppress(OSError):
            while self._addresses.recv(1 << 16):
                pass
        if self.bench.holders() or any(target["ports"] for target in self.bench.config["targets"].values()):
            self.reconcile()

    async def rescan(self, is_patient: bool = False) -> None:
        """Read the configuration, look at the hardware, and reconcile. Raises if the bench is out of order."""
        scan = self._next_scan = self._next_scan or start_task(self._scan())
        if is_patient or self.bench.hardware is self._nothing_scanned:
            await asyncio.shield(scan)
        else:
            await asyncio.wait([scan], timeout=max(0, min(SCAN_SECONDS, self._scan_is_due - time.monotonic())))
        if not scan.done():
            self.reconcile()
        self.raise_if_out_of_order()

    async def _scan(self) -> None:
        async with self._one_scan_at_a_time:
            self._next_scan, self._scan_is_due = None, time.monotonic() + SCAN_SECONDS
            try:
                self._read_ledger()
                ports = {sighting.port for sighting in self.bench.sightings.values()}
                granted = (gpu for x in self.bench.holders() for gpu in x.gpus.get(self._boot, {}).values())
                paths = {path for gpu in granted for path in gpu.nodes}
                self.bench.hardware = await in_thread(self._scanner.scan, self.bench.hardware, ports, paths)
                self._follow_hardware()
                if not self.places.is_own:
                    await self._exempt_containers.follow_configuration()
                self._scan_error = self._scanner.config_error
            except Exception as error:
                self._scan_error = BenchleaseError.of(error).copy()
            self._scan_is_due = float("inf")
            self.reconcile()

    def prepare_for_a_move(self) -> None:
        if not self.places.is_own and (not self._preparation or self._preparation.done()):
            self._preparation = in_thread(cgroups.prepare_for_a_move)

    def raise_if_out_of_order(self) -> None:
        if error := self._scan_error or self._ledger_error:
            raise error.copy()

    @contextmanager
    def change(self) -> Iterator[Bench]:
        """Apply rules, all or nothing. When the block is left, the ledger and the kernel have the change."""
        if not self.ledger.is_readable:
            self.raise_if_out_of_order()
        self.bench.clock = self._read_clock()
        try:
            yield self.bench
        except BaseException:
            self.ledger.roll_back(self.bench)
            raise
        self.reconcile(reads_ledger=False)
        if self._ledger_error:
            raise self._ledger_error.copy()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Wait for a reconcile after which the condition holds, or until the time is up."""
        met = self._loop.create_future()

        def check() -> None:
            if condition() and not met.done():
                met.set_result(None)

        if not condition():
            self.after_reconcile.add(check)
            try:
                await asyncio.wait([met], timeout=seconds)
            finally:
                self.after_reconcile.remove(check)

    def _read_ledger(self) -> None:
        try:
            self.ledger.read_into(self.bench)
            self._ledger_error = None
        except BenchleaseError as error:
            self._ledger_error = error.copy()

    def reconcile(self, reads_ledger: bool = True) -> None:
        """Commit first, then change the kernel. Where nothing can be committed, guard what the ledger last said."""
        bench = self.bench
        if bench.hardware is self._nothing_scanned:  # Without a configuration, the guard stays as it is.
            return
        bench.clock = self._read_clock()
        if reads_ledger:
            self._read_ledger()
        if self.ledger.is_readable:
            self._commit()
        if not self.ledger.is_readable:
            self._watches.alive_among(set())
        if not self.places.is_own:
            bench.mode = (self.enforcer.enforce if self.ledger.is_readable else self.enforcer.close_everything)(bench)
            with suppress(OSError):  # /run is full. No lease depends on the spec.
                cdi_spec.publish(bench.hardware)
        self.locks.keep_only({name for lease in bench.holders() for name in self._flocks_of(lease)})
        for lease in bench.holders():
            self._attempt(lease, self.locks.try_to_take, self._flocks_of(lease))
            if not self._ledger_error:
                self._jobs.start_due(bench, lease)
        self._set_timer()
        for listener in list(self.after_reconcile):
            listener()

    def _flocks_of(self, lease: Lease) -> set[str]:
        """A tool that locks another name for the same cable must find that taken too."""
        return {*lease.targets, *self.bench.hardware.with_neighbours(self.bench.targets_of(lease))}

    def _commit(self) -> None:
        try:
            self._apply_rules()
            events = self.ledger.commit(self.bench)
        except Exception as error:
            self._ledger_error = BenchleaseError.of(error).copy()
            self.ledger.roll_back(self.bench)
            self._follow_hardware()  # A cable may be replugged while the disk is full.
            return
        self._ledger_error, self._is_new = None, False
        if events and not self.places.is_own:
            journal.send(events)

    def _apply_rules(self) -> None:
        """Tell the rules what runs, and have them end what is over and grant what is free."""
        bench = self.bench
        self.faults = dict(self._jobs.faults)
        self._follow_hardware()
        if self._is_new:
            deadlines.renew_turns(bench)
        for lease in bench.holders():
            if lease.sandbox and lease.state is State.HELD:
                # Ahead of systemd, so that the slice is a member from a container's first instruction.
                self._attempt(lease, partial(os.makedirs, exist_ok=True), lease.sandbox.slice)
        bench.alive = self._watches.alive_among(deadlines.watched(bench))
        deadlines.restart_ttls(bench)
        for lease in bench.holders():
            if gone := [run for run in lease.runs if cgroups.is_gone(bench, run)]:
                bench.drop_runs(lease, gone)
        deadlines.end_lapsed(bench)
        for lease in bench.holders():
            stoppable = [x for x in deadlines.runs_to_stop(bench, lease) if not self._jobs.is_signalling(lease, x)]
            if stopped := [run for run in stoppable if self._attempt(lease, cgroups.remove_if_over, run)]:
                bench.drop_runs(lease, stopped)
        chores.advance(bench, lambda lease: self._attempt(lease, self._chores.is_untidy, lease))
        self._follow_hardware()  # For the leases that have gone.
        if self.places.is_own:
            bench.locks = self.locks.of_others(bench.config["targets"])
        queue.serve(bench)
        gpus.keep(bench)
        idleness.follow(bench)
        self._make_slices()

    def _make_slices(self) -> None:
        bench = self.bench
        for lease in filter(self._lacks_a_slice, bench.holders()):
            if made := self._attempt(lease, cgroups.slice_for_containers, bench, lease.id):
                bench.update(lease, runs=(*lease.runs, made))

    def _lacks_a_slice(self, lease: Lease) -> bool:
        """For its containers. The basic guard can't follow one, and a sandbox has a slice of its own."""
        if lease.state is not State.HELD or lease.sandbox or any(run.is_slice for run in lease.runs):
            return False
        return self.bench.mode.variant == "full" and any(map(os.path.exists, ENGINE_SOCKETS.values()))

    def _follow_hardware(self) -> None:
        cables.follow(self.bench)
        gpus.keep(self.bench)

    def _attempt(self, lease: Lease, step: Callable[..., Result], *arguments: object) -> Result | None:
        """Run a step whose failure concerns only one lease. Returns its result, or None if it failed."""
        try:
            return step(*arguments)
        except Exception as error:
            self.faults.setdefault(lease.id, BenchleaseError.of(error).copy())
            return None

    def _set_timer(self) -> None:
        bench = self.bench
        lacks_a_lock = not all(self.locks.has(self._flocks_of(lease)) for lease in bench.holders())
        seconds = min(
            deadlines.seconds_to_next(bench),
            chores.seconds_to_next(bench),
            idleness.seconds_to_next(bench),
            LONGEST_SLEEP,
            RETRY_SECONDS if self._ledger_error or self.faults else LONGEST_SLEEP,
            LOCK_SECONDS if lacks_a_lock or bench.locks else LONGEST_SLEEP,
        )
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self.reconcile) if bench.leases or self._ledger_error else None
