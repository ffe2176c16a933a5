"""Who gets what next: by priority, then by age, and nobody takes what someone ahead of them waits for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import reports
from .bench import Bench, Strangers
from .fairness import Shares
from .lease import Lease, State


class Obstacle(NamedTuple):
    place: str  # Stays the same while only the times in `text` change.
    text: str
    holder: Lease | None = None
    strangers: Strangers | None = None


class _Claims:
    """The hardware that is taken, each piece with the target that it is taken as, and why."""

    def __init__(self, bench: Bench, leases: list[Lease]) -> None:
        self.shares = Shares(bench, leases)
        self._bench, self._of = bench, bench.hardware.claims
        self._taken: dict[object, tuple[int, str, Obstacle]] = {}
        for name in filter(bench.drains.__contains__, bench.config["targets"]) if bench.drains else ():
            self.take([name], Obstacle("drained", f"is {reports.drain_summary(bench.drains[name])}"))
        self._drained = set(self._taken)
        for name, lock in bench.locks.items():
            self.take([name], Obstacle(f"locked {lock.pid}", f"is locked by {reports.lock_summary(lock)}"))
        for lease in (lease for lease in leases if not lease.wants):
            why = Obstacle(f"leased {lease.id}", f"is leased by {reports.summary(bench, lease)}", holder=lease)
            self.take(bench.targets_of(lease), why)

    def take(self, names: Iterable[str], why: Obstacle) -> None:
        for name in names:
            for claim in self._of(name):
                self._taken.setdefault(claim, (len(self._taken), name, why))

    def _flaw(self, waiter: Lease, name: str) -> Obstacle | None:
        """Why a target is of no use to a waiter, even if it is free."""
        if waiter.terms.pool and (lacking := self._bench.hardware.lacks(name)):
            return Obstacle("absent", f"{name} is unplugged: {lacking[0]} isn't there")
        strangers = self._bench.strangers.get(name)
        # The waiter's shell may have redirected it to the device.
        if strangers and not waiter.terms.evicts and strangers.processes != {waiter.client}:
            return Obstacle(strangers.text, f"{name} is in use without a lease: {strangers.text}", strangers=strangers)
        return None

    def obstacle_to(self, waiter: Lease, name: str) -> Obstacle | None:
        hits = [self._taken[claim] for claim in self._of(name) if claim in self._taken]
        if not hits:
            return self._flaw(waiter, name)
        _, other, why = min(hits, key=lambda hit: hit[0])
        subject = name if other == name else f"{name} shares hardware with {other}, which"
        return why._replace(text=f"{subject} {why.text}")

    def reservable(self, waiter: Lease) -> list[str]:
        """What it keeps from those behind it. One that waits out a drain or a replug would do so for nothing."""
        flaws = {name: self._flaw(waiter, name) for name in waiter.targets if self._drained.isdisjoint(self._of(name))}
        coming = sum(not flaw or bool(flaw.strangers) for flaw in flaws.values())
        allowed = (name for name in flaws if not self.shares.exceeded_by(waiter.uid, [name]))
        return [name for name in allowed if not flaws[name]] if coming >= waiter.wants else []

    def choose(self, waiter: Lease) -> list[str]:
        """The free targets that a waiter would get. Two names for one board don't make two boards."""
        bench, taken, prefer = self._bench, self._taken.keys(), waiter.terms.prefer
        free = [name for name in waiter.targets if taken.isdisjoint(self._of(name)) and not self._flaw(waiter, name)]
        if waiter.wants == len(waiter.targets):
            return free
        chosen: list[str] = []
        used: set[object] = set()
        for name in sorted(free, key=lambda x: (x not in prefer, x in bench.strangers, bench.last_used.get(x, 0))):
            is_wanted = len(chosen) < waiter.wants and used.isdisjoint(self._of(name))
            if is_wanted and not self.shares.exceeded_by(waiter.uid, [*chosen, name]):
                chosen.append(name)
                used |= self._of(name)
        return chosen

    def explain(self, waiter: Lease) -> Obstacle:
        found = [obstacle for name in waiter.targets if (obstacle := self.obstacle_to(waiter, name))]
        shared = Obstacle("shared", f"{waiter.names} share hardware")
        why = min(found, key=lambda obstacle: obstacle.place == "absent", default=shared)
        count = f"; {len(found)} of the {len(waiter.targets)} targets are busy"
        return why._replace(text=why.text + count * (len(found) > 1))


def in_turn(leases: Iterable[Lease]) -> list[Lease]:
    """Those that wait."""
    waiters = (lease for lease in leases if lease.state is State.QUEUED)
    return sorted(waiters, key=lambda lease: (-lease.priority, lease.terms.place or lease.id))


def _plan(bench: Bench, leases: list[Lease]) -> Iterator[tuple[Lease, list[str] | Obstacle, bool]]:
    """Each waiter in turn, with its targets or why it has none, and whether it holds up those behind it."""
    if not (waiters := in_turn(leases)):
        return
    claims = _Claims(bench, leases)
    strangers = {process for found in bench.strangers.values() for process in found.processes}
    refused: dict[object, tuple[Obstacle, bool]] = {}  # A long queue has few different wishes.
    for waiter in waiters:
        terms, client = waiter.terms, waiter.client if waiter.client in strangers else None
        user = waiter.uid if claims.shares.limits else None
        wish = waiter.targets, waiter.wants, not terms.pool, terms.evicts, client, user
        if wish not in refused and (tag := claims.shares.exceeded_anyhow_by(waiter)):  # It holds nobody up.
            refused[wish] = Obstacle("limit", f"{waiter.user} is at the limit: {claims.shares.rule(tag)}"), False
        if wish not in refused:
            if len(chosen := claims.choose(waiter)) == waiter.wants:
                claims.take(chosen, Obstacle(f"leased {waiter.id}", f"is going to {waiter.user}"))
                claims.shares.add(waiter.uid, chosen)
                yield waiter, chosen, False
                continue
            reserved = claims.reservable(waiter)
            refused[wish] = (why := claims.explain(waiter)), bool(reserved or why.strangers)
            claims.take(
                reserved, Obstacle(f"reserved {waiter.id}", f"is reserved for {waiter.user}, who waits for more")
            )
        yield (waiter, *refused[wish])


def serve(bench: Bench) -> None:
    """Grant each waiter that can have its targets now."""
    for waiter, outcome, _ in _plan(bench, list(bench.leases.values())):
        if isinstance(outcome, list):
            bench.grant(waiter, outcome)
    if bench.strangers:  # Nobody keeps the others up to date.
        wanted = {name for waiter in in_turn(bench.leases.values()) for name in waiter.targets}
        bench.strangers = {name: found for name, found in bench.strangers.items() if name in wanted}


def obstacles(bench: Bench, leases: Iterable[Lease]) -> dict[int, Obstacle]:
    """For each of `leases` that would have to wait, if there were no others: for whom, and behind how many."""
    found, ahead = {}, Counter[tuple[str, ...]]()
    for waiter, outcome, holds_up in _plan(bench, list(leases)):
        if isinstance(outcome, Obstacle):
            wanted = set(waiter.targets)
            rivals = sum(count for targets, count in ahead.items() if not wanted.isdisjoint(targets))
            text = outcome.text + f"; {rivals} ahead in the queue" * bool(rivals)
            found[waiter.id] = outcome._replace(place=f"{outcome.place} {rivals}", text=text)
            ahead[waiter.targets] += holds_up
    return found


def way_in(waiter: Lease, obstacle: Obstacle) -> str:
    """How to enter the lease that is in the way, if the waiter may."""
    holder = obstacle.holder
    if not holder or holder.state is not State.HELD or holder.sandbox or not holder.is_open_to(waiter.uid):
        return ""
    whose = "your own user's" if holder.uid == waiter.uid else "shared with you"
    return f"That lease is {whose}. To enter it: benchlease shell --join {holder.targets[0]}"
