"""What the handler of a request works with."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from ..errors import BenchleaseError
from ..hardware import openers
from ..rules import reports
from ..rules.bench import Bench
from ..rules.lease import Lease
from ..rules.permissions import Caller
from .reconcile import Keeper
from .threads import in_thread

if TYPE_CHECKING:
    from .waiters import Waiters

Result = TypeVar("Result")
END_SECONDS = 5  # How long a client waits for an ending lease to be gone.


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

    async def openers(self, targets: Iterable[str]) -> list[openers.Opener]:
        return await self.in_thread(openers.find, self.bench.hardware, list(targets))

    def standing(self, lease_id: int) -> Lease:
        """A lease as it is now. Raises if it is over."""
        if (lease := self.bench.leases.get(lease_id)) and not lease.is_over:
            return lease
        ending = self.keeper.ledger.ending_of(lease_id)
        message = reports.ending_summary(ending) if ending else f"request {lease_id} isn't in the queue"
        raise BenchleaseError("request_ended", message, "Ask again.")

    def raise_if_faulty(self, lease: Lease) -> None:
        if fault := self.keeper.faults.get(lease.id):
            raise fault.copy()

    async def until_gone(self, lease_id: int) -> bool:
        """Wait a while for an ending lease. Returns whether its targets have passed on."""
        await self.keeper.until(
            lambda: lease_id not in self.bench.leases or lease_id in self.keeper.faults, END_SECONDS
        )
        return lease_id not in self.bench.leases
