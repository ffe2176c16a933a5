"""Who held what, for how long, and how long they waited, from the history."""

from __future__ import annotations

from array import array
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..durations import timestamp
from .bench import Bench
from .lease import State

if TYPE_CHECKING:
    from ..protocol import replies


class LeaseEvent(NamedTuple):
    id: int
    time: float
    lease: int
    user: str
    targets: str  # With spaces between them.
    event: str  # queued, leased or ended


class _Holding(NamedTuple):
    start: float
    end: float
    waited: float
    targets: int  # How many.


class _Column:
    """The past leases of one user or target, by the time of their end. As arrays, so that sums over them are quick."""

    def __init__(self) -> None:
        self.starts, self.ends, self.waits, self.counts, self.seconds = (array("d") for _ in range(5))

    def add(self, holding: _Holding) -> None:
        self.starts.append(holding.start)
        self.ends.append(max([holding.end, *self.ends[-1:]]))  # The clock may have been set back.
        self.waits.append(holding.waited)
        self.counts.append(holding.targets)
        self.seconds.append(max(0, holding.end - holding.start) * holding.targets)

    def row(self, name: str, since: float, standing: Sequence[_Holding], available: float) -> replies.UsageRow:
        first = bisect(self.ends, since)
        early = (
            min(self.seconds[n], (since - start) * self.counts[n])
            for n, start in enumerate(self.starts[first:], first)
            if start < since
        )
        seconds = sum(self.seconds[first:]) - sum(early)
        seconds += sum((holding.end - max(holding.start, since)) * holding.targets for holding in standing)
        waits = sorted([*self.waits[first:], *(holding.waited for holding in standing)]) or [0]
        return {
            "name": name,
            "leases": len(self.ends) - first + len(standing),
            "hours": round(seconds / 3600, 3),
            "share": round(min(1, seconds / available), 4) if available > 0 else 0,
            "median_wait": round((waits[len(waits) // 2] + waits[~(len(waits) // 2)]) / 2, 1),
            "worst_wait": round(waits[-1], 1),
        }


class Usage:
    """It is told each event once, and can then answer for any period without reading the history again."""

    def __init__(self) -> None:
        self.first: LeaseEvent | None = None
        self.last_id = 0
        self._asked: dict[int, float] = {}
        self._standing: dict[int, tuple[float, float]] = {}  # By lease: its start, and its wait.
        self._users, self._targets = defaultdict[str, _Column](_Column), defaultdict[str, _Column](_Column)

    def hear(self, events: Iterable[LeaseEvent]) -> None:
        for event in events:
            self.first, self.last_id = self.first or event, event.id
            if event.event == "queued":
                self._asked.setdefault(event.lease, event.time)
                continue
            asked = self._asked.pop(event.lease, event.time)
            if event.event == "leased":
                self._standing[event.lease] = event.time, max(0, event.time - asked)
            elif event.lease in self._standing:
                (start, waited), names = self._standing.pop(event.lease), event.targets.split()
                self._users[event.user].add(_Holding(start, event.time, waited, len(names)))
                for name in names:
                    self._targets[name].add(_Holding(start, event.time, waited, 1))

    def report(self, bench: Bench, seconds: int) -> replies.Usage:
        """For the last `seconds`, or as far back as the history goes. A user's share is of all targets' time."""
        now, configured = bench.clock.now, bench.config["targets"]
        since = min(now, max(now - seconds, self.first.time if self.first else now))
        users, targets = defaultdict[str, list[_Holding]](list), defaultdict[str, list[_Holding]](list)
        for lease in (lease for lease in bench.holders() if lease.state is State.HELD):
            holding = _Holding(lease.started, now, self._standing.get(lease.id, (0, 0))[1], len(lease.targets))
            users[lease.user].append(holding)
            for name in lease.targets:
                targets[name].append(holding._replace(targets=1))

        def rows(
            past: Mapping[str, _Column], standing: Mapping[str, list[_Holding]], always: Iterable[str], available: float
        ) -> list[replies.UsageRow]:
            nothing, shown = _Column(), set(always)
            names = {*past, *standing, *shown}
            found = (past.get(name, nothing).row(name, since, standing.get(name, ()), available) for name in names)
            used = (row for row in found if row["leases"] or row["name"] in shown)
            return sorted(used, key=lambda row: (-row["hours"], row["name"]))

        return {
            "since": timestamp(since),
            "users": rows(self._users, users, (), (now - since) * len(configured)),
            "targets": rows(self._targets, targets, configured, now - since),
        }
