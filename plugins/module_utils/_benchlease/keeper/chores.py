"""Carrying out a lease's chores: running hooks, waiting for boards, and tidying up. rules/chores.py says when."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import replace

from ..config.locations import Places
from ..errors import BenchleaseError
from ..guard import cgroups
from ..hardware import leftovers
from ..kernel import cgroup, procfs, systemd
from ..rules import cables, chores, gpus
from ..rules.bench import Bench
from ..rules.lease import Chore, Lease, Run
from ..rules.targets import Node
from .hooks import Hook
from .threads import in_thread

SLICE_SECONDS = 2
LOOK_SECONDS = 0.25
# A bench that boots has no network or udev for a hook. But one of its services may be what waits.
BOOTING = ("initializing", "starting")
LONGEST_BOOT = 300


def variables(bench: Bench, names: list[str], enclosing: Collection[str] = ()) -> dict[str, str]:
    paths = (path for name in names for path in sorted(bench.hardware.nodes(name).values()))
    return {**gpus.variables(bench, names, enclosing), **bench.hardware.variables(names, map(os.path.realpath, paths))}


class Chores:
    def __init__(
        self,
        places: Places,
        bench: Bench,
        change: Callable[[], AbstractContextManager[Bench]],
        rescan: Callable[[], Awaitable[None]],
    ) -> None:
        self._places, self._bench, self._change, self._rescan = places, bench, change, rescan
        self._tidying: set[int] = set()  # Leases that may look tidy already, while udev or an unmount is at work.
        self._boot_deadline = time.monotonic() + LONGEST_BOOT

    def _nodes_to_clear(self, lease: Lease) -> dict[Node, str]:
        """What a `before_lease` has mounted or locked is meant for the holder."""
        names = self._bench.targets_of(lease) if lease.is_over else ()
        return {node: path for name in names for node, path in self._bench.hardware.plain_nodes(name).items()}

    def is_untidy(self, lease: Lease) -> bool:
        """Quick enough for the loop, so that a lease with nothing to tidy passes on in one commit."""
        if self._places.is_own or lease.id in self._tidying:
            return lease.id in self._tidying
        interfaces = cables.driven_interfaces(self._bench, lease)
        return bool(leftovers.detached(interfaces)) or leftovers.are_there(self._nodes_to_clear(lease))

    async def carry_out(self, lease: Lease, chore: Chore) -> None:
        if chore.kind == chores.SLICE:
            await self._remove_slice(lease, chore)
        elif chore.kind == chores.TIDY:
            await self._tidy(lease, chore)
        elif chore.kind == chores.APPEAR:
            await self._wait_for_board(lease, chore)
        elif chore.process:
            await self._fetch_outcome(lease, chore)
        elif (state := await self._system_state()) == "stopping":  # As a fault, so that no client waits for the hook.
            message = f"the bench is shutting down, so {chore.kind} of {chore.target} doesn't run now"
            raise BenchleaseError("busy", message, "The keeper cleans up when the bench is back.")
        elif state in BOOTING and time.monotonic() < self._boot_deadline:
            await asyncio.sleep(1)
        else:
            await self._start_hook(lease, chore)

    def _is_at(self, lease: Lease, chore: Chore) -> bool:
        return lease.id in self._bench.leases and self._bench.leases[lease.id].chores[:1] == (chore,)

    def _tell(self, lease: Lease, chore: Chore, rule: Callable[..., None], *outcome: object) -> bool:
        """Apply a rule, unless the lease has moved on meanwhile. Returns whether it was applied."""
        with self._change() as bench:
            if is_at := self._is_at(lease, chore):
                rule(bench, bench.leases[lease.id], *outcome)
        return is_at

    async def _catch_up(self) -> None:
        """With whatever has just been done to the hardware."""
        if self._bench.hardware.scan.hubs:  # Only USB comes and goes so.
            await in_thread(systemd.settle_udev)
        await self._rescan()

    async def _remove_slice(self, lease: Lease, chore: Chore) -> None:
        is_gone = True
        if lease.sandbox:
            is_gone = await in_thread(cgroups.remove_slice, lease.sandbox.slice, SLICE_SECONDS)
        if is_gone:
            self._tell(lease, chore, chores.hear_done)

    async def _tidy(self, lease: Lease, chore: Chore) -> None:
        self._tidying.add(lease.id)
        try:
            if detached := leftovers.detached(cables.driven_interfaces(self._bench, lease)):
                await in_thread(leftovers.attach_drivers, detached)
                await self._catch_up()
            await in_thread(leftovers.clear, self._nodes_to_clear(lease))
        finally:
            self._tidying.remove(lease.id)
        self._tell(lease, chore, chores.hear_done)

    async def _wait_for_board(self, lease: Lease, chore: Chore) -> None:
        deadline = time.monotonic() + chores.timeout_of(self._bench, chore.target)
        while self._is_at(lease, chore) and chore.target in self._bench.config["targets"]:
            if not (awaited := self._bench.hardware.awaited(chore.target)):
                await self._catch_up()  # A cable's tty comes a moment after the cable.
                self._tell(lease, chore, chores.hear_done)
            elif time.monotonic() > deadline:
                cause = f"has run, but {awaited[0]} hasn't appeared"
                self._tell(lease, chore, chores.fail, chores.BEFORE, chore.target, cause)
            else:
                await asyncio.sleep(LOOK_SECONDS)
                await self._rescan()

    async def _system_state(self) -> str:
        return "" if self._places.is_own else await in_thread(systemd.systemctl, "is-system-running")

    def _variables(self, lease: Lease, chore: Chore) -> dict[str, str]:
        about = {"HOOK": chore.kind, "LEASE": lease.id, "USER": lease.user, "LABEL": lease.label}
        ours = {f"BENCHLEASE_{name}": str(value) for name, value in {**about, "PURPOSE": lease.purpose}.items()}
        return {**variables(self._bench, [chore.target], lease.targets), **ours}

    async def _start_hook(self, lease: Lease, chore: Chore) -> None:
        if not (command := chores.command_of(self._bench, chore.kind, chore.target)):
            return
        hook = Hook(self._places, chore.kind, chore.target)
        try:
            process = await in_thread(hook.spawn, command, self._variables(lease, chore))
        except OSError as error:
            self._tell(lease, chore, chores.fail, chore.kind, chore.target, f"can't be started: {error}")
            return
        run: Run | None = None
        is_in_lease = False
        try:
            if not (wrapper := procfs.identity(process.pid)):
                self._tell(lease, chore, chores.fail, chore.kind, chore.target, "was killed as it started")
                return
            run = replace(cgroups.run_without_cgroup(self._bench, lease.id, wrapper, wrapper), is_hook=True)
            if not self._places.is_own and cgroup.find_mount_point():
                run = await in_thread(cgroups.enter_at_the_root, run)
            is_in_lease = self._tell(lease, chore, chores.hear_start, chore, run)
        finally:
            ended = in_thread(process.communicate, b"\n" if is_in_lease else b"")
            if not is_in_lease:
                await ended
                if run and run.cgroup_id:
                    cgroups.remove_if_empty(run.cgroup)

    async def _fetch_outcome(self, lease: Lease, chore: Chore) -> None:
        outcome = await in_thread(Hook(self._places, chore.kind, chore.target).outcome)
        is_cut_off = chore.boot != self._bench.clock.boot or not outcome.has_started
        if is_cut_off or (outcome.status != 0 and await self._system_state() == "stopping"):
            self._tell(lease, chore, chores.hear_interruption, chore)
        else:
            await self._catch_up()
            self._tell(lease, chore, chores.hear_outcome, chore, outcome.status, outcome.output)
