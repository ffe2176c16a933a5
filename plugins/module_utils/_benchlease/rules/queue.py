"""Who gets what next: by priority, then by age, and nobody takes what someone ahead of them waits for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import reports
from .bench import Bench
from .lease import Lease, State


class Obstacle(NamedTuple):
    place: str  # Stays the same while only the times in `text` change.
    text: str


class _Claims:
    """The hardware that is taken, each piece with the target that it is taken as, and why."""

    def __init__(self, bench: Bench, leases: Iterable[Lease]) -> None:
        self._of = bench.hardware.claims
        self._taken: dict[object, tuple[int, str, Obstacle]] = {}
        for name in filter(bench.drains.__contains__, bench.config["targets"]) if bench.drains else ():
            self.take([name], "drained", f"is {reports.drain_summary(bench.drains[name])}")
        self._drained = set(self._taken)
        for name, lock in bench.locks.items():
            self.take([name], f"locked {lock.pid}", f"is locked by {reports.lock_summary(lock)}")
        for lease in (lease for lease in leases if not lease.wants):
            self.take(bench.targets_of(lease), f"leased {lease.id}", f"is leased by {reports.summary(bench, lease)}")

    def take(self, names: Iterable[str], place: str, why: str) -> None:
        for name in names:
            for claim in self._of(name):
                self._taken.setdefault(claim, (len(self._taken), name, Obstacle(place, why)))

    def obstacle_to(self, name: str) -> Obstacle | None:
        hits = [self._taken[claim] for claim in self._of(name) if claim in self._taken]
        if not hits:
            return None
        _, other, why = min(hits)
        subject = name if other == name else f"{name} shares hardware with {other}, which"
        return Obstacle(why.place, f"{subject} {why.text}")

    def waits_out_a_drain(self, waiter: Lease) -> bool:
        return sum(self._drained.isdisjoint(self._of(name)) for name in waiter.targets) < waiter.wants

    def choose(self, waiter: Lease) -> list[str]:
        """The free targets that a waiter would get. Two names for one board don't make two boards."""
        free = (name for name in waiter.targets if self._taken.keys().isdisjoint(self._of(name)))
        if waiter.wants == len(waiter.targets):
            return list(free)
        chosen: list[str] = []
        used: set[object] = set()
        for name in free:
            if len(chosen) < waiter.wants and used.isdisjoint(self._of(name)):
                chosen.append(name)
                used |= self._of(name)
        return chosen

    def explain(self, waiter: Lease) -> Obstacle:
        found = [obstacle for name in waiter.targets if (obstacle := self.obstacle_to(name))]
        place, text = found[0] if found else ("shared", f"{waiter.names} share hardware")
        return Obstacle(
            place, text + f"; {len(found)} of the {len(waiter.targets)} targets are busy" * (len(found) > 1)
        )


def in_turn(leases: Iterable[Lease]) -> list[Lease]:
    """Of leases that are oldest first, those that wait."""
    return sorted((lease for lease in leases if lease.state is State.QUEUED), key=lambda lease: -lease.priority)


def _plan(bench: Bench, leases: list[Lease]) -> Iterator[tuple[Lease, list[str] | Obstacle, bool]]:
    """Each waiter in turn, with its targets or why it has none, and whether it holds up those behind it."""
    if not (waiters := in_turn(leases)):
        return
    claims = _Claims(bench, leases)
    refused: dict[tuple[tuple[str, ...], int], tuple[Obstacle, bool]] = {}  # A long queue has few different wishes.
    for waiter in waiters:
        if (wish := (waiter.targets, waiter.wants)) not in refused:
            if len(chosen := claims.choose(waiter)) == waiter.wants:
                claims.take(chosen, f"leased {waiter.id}", f"is going to {waiter.user}")
                yield waiter, chosen, False
                continue
            # One that waits out a drain would hold up the others for nothing.
            refused[wish] = claims.explain(waiter), not claims.waits_out_a_drain(waiter)
            if refused[wish][1]:
                claims.take(
                    waiter.targets, f"reserved {waiter.id}", f"is reserved for {waiter.user}, who waits for more"
                )
        yield (waiter, *refused[wish])


def serve(bench: Bench) -> None:
    """Grant each waiter that can have its targets now."""
    for waiter, outcome, _ in _plan(bench, list(bench.leases.values())):
        if isinstance(outcome, list):
            bench.grant(waiter, outcome)


def obstacles(bench: Bench, leases: Iterable[Lease]) -> dict[int, Obstacle]:
    """For each of `leases` that would have to wait, if there were no others: for whom, and behind how many."""
    found, ahead = {}, Counter[tuple[str, ...]]()
    for waiter, outcome, holds_up in _plan(bench, list(leases)):
        if isinstance(outcome, Obstacle):
            wanted = set(waiter.targets)
            rivals = sum(count for targets, count in ahead.items() if not wanted.isdisjoint(targets))
            text = outcome.text + f"; {rivals} ahead in the queue" * bool(rivals)
            found[waiter.id] = Obstacle(f"{outcome.place} {rivals}", text)
            ahead[waiter.targets] += holds_up
    return found
