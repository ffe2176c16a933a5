"""Making the guard's maps say what the ledger does."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..kernel import network
from ..rules.bench import Bench, Mode
from ..rules.targets import PORT, Node
from . import entries, links
from .links import Guard

if TYPE_CHECKING:
    from ..config.stored import Config

DETACHED = Mode("an admin has detached the guard")


def attached(config: Config, variant: str) -> Mode:
    if config["attach_cgroup"] == "/":
        return Mode("the guard is attached to the cgroup root", variant)
    return Mode(f"the guard covers only processes in the cgroup {config['attach_cgroup']}", variant)


def failed(error: BenchleaseError) -> Mode:
    return Mode(error.msg, error=error.copy())


class Enforcer:
    """Checks each time that the guard is in place, and attaches a new one if it isn't."""

    def __init__(self) -> None:
        self._guard: Guard | None = None

    def enforce(self, bench: Bench) -> Mode:
        holders = entries.holders(bench)
        return self._apply(
            bench.config, holders, lambda to: to.enforce(holders, entries.members(bench, to) if holders else [])
        )

    def close_everything(self, bench: Bench) -> Mode:
        """For when nobody knows what is leased. Whoever is in a lease already keeps what they have."""
        nodes = [node for name in bench.config["targets"] for node in bench.hardware.guarded(name)]
        return self._apply(bench.config, nodes, lambda to: to.close_free(nodes))

    def denials(self) -> list[links.Denial]:
        """The latest first."""
        return sorted(self._guard.denials() if self._guard else (), key=lambda denial: -denial.time)

    def _use(self, guard: Guard | None) -> None:
        if self._guard and guard and guard.is_same_as(self._guard):  # Ours knows what its maps hold.
            guard, self._guard = self._guard, guard
        if self._guard:
            self._guard.close()
        self._guard = guard

    def _apply(self, config: Config, nodes: Iterable[Node], fill: Callable[[Guard], None]) -> Mode:
        try:
            if config["is_detached"]:
                self._use(None)
                links.detach()
                return DETACHED
            self._use(in_place := Guard.attached(config))
            guard = self._guard = self._guard or Guard.load(config)
            if any(kind == PORT for kind, _, _ in nodes):
                guard.set_addresses(network.cookie(), network.own_addresses())
            fill(guard)
            if not in_place:
                guard.attach(config["attach_cgroup"])
        except (BenchleaseError, OSError) as error:
            return failed(BenchleaseError.of(error))
        if guard.overflow:
            message = f"the guard is full, and covers only the older leases: it would need {guard.overflow}"
            return failed(BenchleaseError("guard_full", message, "Let some leases or commands end, or configure less."))
        return attached(config, guard.variant)
