"""Who gets what next: by priority, then by age, and nobody takes what someone ahead of them waits for."""

from __future__ import annotations

import time

from ..errors import BenchleaseError
from . import report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Lease, Ledger
    from .state import BenchState

# A client that was stopped while it waited doesn't keep its turn for longer.
CLAIM_SECONDS = 30


class Obstacle:
    """`key` stays the same while only the times in `line` change."""

    def __init__(self, key: str, line: str) -> None:
        self.key = key
        self.line = line

    def error(self) -> BenchleaseError:
        return BenchleaseError("busy", self.line, "Add --wait to queue for it. See: benchlease status")


class _Claims:
    """What is taken, each with the target that it is taken as, and why."""

    def __init__(self, state: BenchState) -> None:
        self._hardware = state.hardware
        self._by_target: dict[str, set[object]] = {}
        self._taken: dict[object, tuple[int, str, Obstacle]] = {}

    def of(self, name: str) -> set[object]:
        if name not in self._by_target:
            self._by_target[name] = self._hardware.claims(name)
        return self._by_target[name]

    def take(self, names: list[str], key: str, predicate: str) -> None:
        for name in names:
            for claim in self.of(name):
                self._taken.setdefault(claim, (len(self._taken), name, Obstacle(key, predicate)))

    def obstacle_to(self, name: str) -> Obstacle | None:
        hits = [self._taken[claim] for claim in self.of(name) if claim in self._taken]
        if not hits:
            return None
        _, other, why = min(hits)
        subject = name if other == name else f"{name} shares hardware with {other}, which"
        return Obstacle(why.key, f"{subject} {why.line}")


def in_turn(leases: list[Lease]) -> list[Lease]:
    return sorted((x for x in leases if x.wants and not x.ending), key=lambda lease: (-lease.priority, lease.id))


def plan(state: BenchState, leases: list[Lease]) -> dict[int, list[str] | Obstacle]:
    """For each of `leases` that waits, the targets that it can have now, or why not."""
    waiters, claims = in_turn(leases), _Claims(state)
    if not waiters:
        return {}
    for name, drain in state.drains.items():
        claims.take([name], "drained", f"is {report.drain_summary(drain)}")
    undrained = {x.id: [name for name in x.targets if not claims.obstacle_to(name)] for x in waiters}
    for name, holder in state.foreign_locks.items():
        claims.take([name], f"locked {holder.pid}", f"is locked by {report.lock_summary(holder)}")
    for lease in leases:
        if not lease.wants:
            claims.take(state.targets_of(lease), f"leased {lease.id}", f"is leased by {report.summary(lease)}")

    outcomes: dict[int, list[str] | Obstacle] = {}
    ahead: list[set[str]] = []
    for waiter in waiters:
        chosen = _choose(waiter, claims)
        if len(chosen) == waiter.wants:
            outcomes[waiter.id] = chosen
            claims.take(chosen, f"leased {waiter.id}", f"is going to {waiter.user}")
            continue
        outcomes[waiter.id] = _obstacle(waiter, claims, sum(not other.isdisjoint(waiter.targets) for other in ahead))
        # One that waits out a drain would hold up the others for nothing.
        if len(undrained[waiter.id]) >= waiter.wants:
            claims.take(waiter.targets, f"reserved {waiter.id}", f"is reserved for {waiter.user}, who waits for more")
            ahead.append(set(waiter.targets))
    return outcomes


def _choose(waiter: Lease, claims: _Claims) -> list[str]:
    free = [name for name in waiter.targets if not claims.obstacle_to(name)]
    if waiter.wants == len(waiter.targets):
        return free
    chosen: list[str] = []
    for name in free:  # Two names for one board don't make two boards.
        if len(chosen) < waiter.wants and all(claims.of(name).isdisjoint(claims.of(other)) for other in chosen):
            chosen.append(name)
    return chosen


def _obstacle(waiter: Lease, claims: _Claims, ahead: int) -> Obstacle:
    obstacles = [obstacle for name in waiter.targets if (obstacle := claims.obstacle_to(name))]
    first = obstacles[0] if obstacles else Obstacle("shared", f"{', '.join(waiter.targets)} share hardware")
    line = first.line
    if len(obstacles) > 1:
        line += f"; {len(obstacles)} of the {len(waiter.targets)} targets are busy"
    if ahead:
        line += f"; {ahead} ahead in the queue"
    return Obstacle(f"{first.key} {ahead}", line)


def grant(ledger: Ledger, lease: Lease, targets: list[str]) -> None:
    now = time.time()
    ledger.update(lease, targets=targets, wants=0, started=now, expires=now + CLAIM_SECONDS)
