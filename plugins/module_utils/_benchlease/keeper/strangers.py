"""What keeps free targets from their waiters, and announces no change: strangers' open files, and absent hardware."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from ..hardware import openers
from ..rules import queue, reports
from ..rules.bench import Bench, Strangers
from .reconcile import Keeper
from .threads import in_thread, start_task

LOOK_SECONDS = 1


def summed_up(found: Sequence[openers.Opener]) -> Strangers:
    return Strangers(
        f"{reports.listed(found)} open",
        frozenset(opener.process for opener in found),
        frozenset(uid for opener in found for uid in opener.uids),
        any(opener.is_system_service for opener in found),
        tuple(sorted({opener.exemption for opener in found} - {""})),
    )


def without_hooks(bench: Bench, found: list[openers.Opener]) -> list[openers.Opener]:
    """Another lease's hook may have a hub open, to switch its own board."""
    hooks = [run.cgroup for lease in bench.holders() for run in lease.runs if run.is_hook and run.cgroup_id]
    return [opener for opener in found if not any(map(opener.is_in, hooks))]


def by_target(bench: Bench, names: Iterable[str], found: Sequence[openers.Opener]) -> dict[str, Strangers]:
    configured = filter(bench.config["targets"].__contains__, names if found else ())
    at = {name: [x for x in found if x.node in bench.hardware.searched(name)] for name in configured}
    return {name: summed_up(some) for name, some in at.items() if some}


def free(bench: Bench, among: Iterable[str]) -> list[str]:
    held = bench.hardware.with_neighbours(name for lease in bench.holders() for name in bench.targets_of(lease))
    return [name for name in among if name in bench.config["targets"] and name not in held]


async def look_for(
    bench: Bench, names: Iterable[str], search: Callable[[list[str]], Awaitable[list[openers.Opener]]]
) -> None:
    """Bring `bench.strangers` up to date for these targets. Whoever has a leased one open is no stranger."""

    searched = free(bench, asked := set(names))
    found = without_hooks(bench, await search(searched)) if searched else []
    others = {name: strangers for name, strangers in bench.strangers.items() if name not in asked}
    bench.strangers = {**others, **by_target(bench, free(bench, searched), found)}


class Lookout:
    """Looks again and again, for as long as someone waits for such a target."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._task: asyncio.Task[None] | None = None
        keeper.after_reconcile.add(self._look_soon)

    def _look_soon(self) -> None:
        if not self._task and any(lease.wants for lease in self._keeper.bench.leases.values()):
            self._task = start_task(self._look())

    async def _look(self) -> None:
        await asyncio.sleep(LOOK_SECONDS)
        bench = self._keeper.bench
        pooled = {name for x in queue.in_turn(bench.leases.values()) if x.terms.pool for name in bench.targets_of(x)}
        if is_due := bool(bench.strangers) or any(map(bench.hardware.lacks, pooled)):
            with suppress(Exception):  # The next look may do better.
                await look_for(bench, bench.strangers, lambda names: in_thread(openers.find, bench, names))
                await self._keeper.rescan()
        self._task = None
        if is_due:
            self._look_soon()
