"""`max_targets`: how many targets with a tag one user may hold at once. Root, who runs the sandboxes, has no limit."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from ..config.values import comparable
from ..errors import BenchleaseError
from .bench import Bench
from .lease import Lease


class Shares:
    """What each user holds, or is about to."""

    def __init__(self, bench: Bench, leases: Iterable[Lease]) -> None:
        self._targets, self.limits = bench.config["targets"], bench.config["max_targets"]
        self._held = defaultdict[int, Counter[str]](Counter)
        for lease in leases if self.limits else ():
            if not (lease.wants or lease.is_over):
                self.add(lease.uid, bench.targets_of(lease))

    def _counted(self, names: Iterable[str]) -> Counter[str]:
        return Counter(tag for name in names for tag in set(map(comparable, self._targets[name]["tags"])))

    def add(self, uid: int, names: Iterable[str]) -> None:
        if self.limits:
            self._held[uid] += self._counted(names)

    def exceeded_by(self, uid: int, names: Iterable[str]) -> str | None:
        """The tag whose limit the user would pass with these targets too."""
        if not (self.limits and uid):
            return None
        wanted = self._counted(names)
        return next((x for x in wanted if wanted[x] + self._held[uid][x] > self.limits.get(x, float("inf"))), None)

    def exceeded_anyhow_by(self, waiter: Lease) -> str | None:
        """The same, for a waiter that will pass a limit whichever of its targets it gets."""
        allowed: list[str] = []
        exceeded = None
        for name in waiter.targets if self.limits else ():
            if tag := self.exceeded_by(waiter.uid, [*allowed, name]):
                exceeded = tag
            elif len(allowed := [*allowed, name]) == waiter.wants:
                return None
        return exceeded

    def rule(self, tag: str) -> str:
        return f"one user may hold {self.limits[tag]} of the targets with the tag {tag} at once"


def require_within_reach(bench: Bench, request: Lease) -> None:
    """No wait would help a request that passes a limit by itself."""
    if tag := (shares := Shares(bench, ())).exceeded_anyhow_by(request):
        raise BenchleaseError("not_allowed", shares.rule(tag), "Ask for fewer, or ask an admin about max_targets.")
