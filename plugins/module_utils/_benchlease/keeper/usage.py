"""Keeping the figures of `benchlease usage` up to date with the history."""

from __future__ import annotations

import asyncio

from ..ledger.store import Ledger
from ..protocol.limits import MAX_HISTORY
from ..rules.usage import Usage

PAGE = 2000  # Between two, the loop serves others.


class UsageReader:
    """It reads nothing until someone asks, and from then on only what is new."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._usage, self._readings = Usage(), 0
        self._one_at_a_time = asyncio.Lock()

    async def current(self) -> Usage:
        async with self._one_at_a_time:
            first = self._usage.first
            has_outgrown_the_history = first and self._usage.last_id - first.id > 2 * MAX_HISTORY
            if has_outgrown_the_history or self._readings != self._ledger.readings:
                self._usage, self._readings = Usage(), self._ledger.readings
            while events := self._ledger.lease_events(self._usage.last_id, PAGE):
                self._usage.hear(events)
                await asyncio.sleep(0)
            return self._usage
