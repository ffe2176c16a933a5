"""What the handler of a request works with."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from ..config import accounts
from ..durations import as_text
from ..errors import BenchleaseError
from ..hardware import openers
from ..kernel import cgroup, procfs
from ..rules import chores, deadlines, reports
from ..rules.bench import Bench
from ..rules.lease import Chore, Lease
from ..rules.permissions import Caller
from .reconcile import Keeper
from .threads import in_thread

if TYPE_CHECKING:
    from .waiters import Waiters

Result = TypeVar("Result")
END_SECONDS = 5  # How long a client waits for an ending lease after its grace.
SILENT_SECONDS = 1  # Until the client is told that it waits.
TELL_SECONDS = 30
TIDY_SECONDS = TELL_SECONDS - END_SECONDS


def look_up_user(keeper: Keeper, uid: int, process: str = "") -> Caller:
    """By today's configuration and groups. It can block."""
    is_owner = uid == os.geteuid()
    listed = frozenset() if is_owner else accounts.of_user(uid, keeper.bench.config)
    return Caller(uid, accounts.user_name(uid), process, listed, is_owner)


@dataclass(frozen=True)
class Call:
    keeper: Keeper
    waiters: Waiters
    caller: Caller
    first_sent: float | None  # If the client sends the request again: a keeper may have carried it out since then.
    threads: asyncio.Semaphore  # The user's.
    tell: Callable[[str], None]  # Sends the client a line on whom it waits for.

    @property
    def bench(self) -> Bench:
        return self.keeper.bench

    async def in_thread(self, work: Callable[..., Result], *arguments: object) -> Result:
        async with self.threads:
            return await in_thread(work, *arguments)

    async def openers(self, targets: Iterable[str], is_thorough: bool = True) -> list[openers.Opener]:
        return await self.in_thread(openers.find, self.bench, list(targets), is_thorough)

    def standing(self, lease_id: int) -> Lease:
        """A lease as it is now. Raises if it is over."""
        if (lease := self.bench.leases.get(lease_id)) and not lease.is_over:
            return lease
        ending = self.keeper.ledger.ending_of(lease_id)
        if ending and ending.event == chores.FAILED:
            hint = "The target is drained until an admin has mended it, and has run: benchlease resume TARGET"
            raise BenchleaseError("hook_failed", ending.detail, hint)
        message = reports.ending_summary(ending) if ending else f"request {lease_id} isn't in the queue"
        raise BenchleaseError("request_ended", message, "Ask again.")

    def raise_if_faulty(self, lease: Lease) -> None:
        if fault := self.keeper.faults.get(lease.id):
            raise fault.copy()

    def runs_in(self, lease: Lease) -> bool:
        """Whether the caller is among the processes of a lease's commands."""
        pid, commands = procfs.pid_of(self.caller.process), {run.command for run in lease.runs}
        with suppress(OSError):
            if cgroups := lease.own_cgroups():
                return any(cgroup.contains(directory, pid) for directory in cgroups)
            while commands and pid and procfs.identity(pid) not in commands:
                pid = procfs.parent(pid)
            return bool(commands and pid)
        return False

    def is_inside(self, lease: Lease) -> bool:
        """Whether the caller runs in a lease, stands in for a command that does, or has been admitted."""
        pid, is_runner = procfs.pid_of(self.caller.process), any(x.runner == self.caller.process for x in lease.runs)
        return is_runner or self.runs_in(lease) or any(cgroup.contains(directory, pid) for directory in lease.admitted)

    def _holdup(self, lease: Lease) -> tuple[str, float]:
        """What a lease waits for, and how long that may still take."""
        bench = self.keeper.current()
        if not lease.chores:
            left = deadlines.longest_grace_left(bench, lease)
            return f"the processes in the lease on {lease.names} have {as_text(left)} left to stop", left
        chore, what = lease.chores[0], f"the lease on {lease.names} goes on once"
        if not chore.target:
            return f"{what} {reports.chore_summary(chore)}", TIDY_SECONDS
        left = max(0, chores.seconds_left(bench, chore))
        return f"{what} {reports.chore_summary(chore)}, in {as_text(left)} at most", left + bench.grace_of(lease)

    async def follow(self, lease_id: int, is_done: Callable[[Lease], object]) -> None:
        """Wait for a lease to be done or gone, and say why. It ends early at a fault, or a step that is overdue."""

        def step() -> object:
            lease = self.bench.leases.get(lease_id)
            is_settled = not lease or is_done(lease) or lease_id in self.keeper.faults
            return None if is_settled or not lease else (lease.state, len(lease.chores))

        async def until_after(present: object, seconds: float) -> bool:
            await self.keeper.until(lambda: step() != present, seconds)
            return step() != present

        while present := step():
            has_moved_on = await until_after(present, SILENT_SECONDS)
            while not has_moved_on:
                line, left = self._holdup(self.bench.leases[lease_id])
                if left:
                    self.tell(line)
                has_moved_on = await until_after(present, min(left + END_SECONDS, TELL_SECONDS))
                is_a_hooks_turn = any(chore.target and not chore.process for chore in self._chores_of(lease_id)[:1])
                if not (has_moved_on or is_a_hooks_turn) and left + END_SECONDS <= TELL_SECONDS:
                    return

    def _chores_of(self, lease_id: int) -> Sequence[Chore]:
        return lease.chores if (lease := self.bench.leases.get(lease_id)) else ()

    async def until_gone(self, lease_id: int) -> bool:
        """Wait for an ending lease. Returns whether its targets have passed on."""
        await self.follow(lease_id, lambda _: False)
        return lease_id not in self.bench.leases
