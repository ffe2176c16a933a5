"""Keeping the clients in the queue informed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..rules import queue
from .reconcile import Keeper

QUIET_SECONDS = 10  # Between two lines to one waiter.
DELAY_SECONDS = 1  # So that a hand-over is done before all the others wake up to hear of it.


@dataclass(eq=False)
class _Waiter:
    lease_id: int
    tell: Callable[[str], None]
    is_served: asyncio.Event
    place: str = ""
    told_at: float = float("-inf")


class Waiters:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._waiters: set[_Waiter] = set()
        self._timer: asyncio.TimerHandle | None = None
        keeper.after_reconcile.update((self._wake_served, self._tell_soon))

    async def wait(self, lease_id: int, tell: Callable[[str], None]) -> None:
        """Returns when a lease has left the queue. Meanwhile, `tell` gets a line whenever its place has changed."""
        self._waiters.add(waiter := _Waiter(lease_id, tell, asyncio.Event()))
        try:
            self._tell({waiter})
            await waiter.is_served.wait()
        finally:
            self._waiters.remove(waiter)

    def _wake_served(self) -> None:
        queued = {lease.id for lease in self._keeper.bench.leases.values() if lease.wants}
        for waiter in self._waiters:
            if waiter.lease_id not in queued:
                waiter.is_served.set()

    def _tell_soon(self) -> None:
        if self._waiters and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(DELAY_SECONDS, self._tell_all)

    def _tell_all(self) -> None:
        self._timer = None
        self._tell(self._waiters)

    def _tell(self, waiters: set[_Waiter]) -> None:
        bench, now = self._keeper.current(), time.monotonic()
        obstacles = queue.obstacles(bench, bench.leases.values())
        for waiter in waiters:
            if (obstacle := obstacles.get(waiter.lease_id)) and obstacle.place != waiter.place:
                if now - waiter.told_at < QUIET_SECONDS:
                    self._tell_soon()
                else:
                    waiter.place, waiter.told_at = obstacle.place, now
                    way_in = queue.way_in(bench.leases[waiter.lease_id], obstacle)
                    waiter.tell(f"{obstacle.text}. {way_in}" if way_in else obstacle.text)
