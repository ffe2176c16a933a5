"""Making the guard's maps say what the ledger does."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..kernel import network
from ..rules.bench import Bench, Mode
from . import entries, links
from .links import Guard
from .private_ports import PrivatePorts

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
        self._private_ports = PrivatePorts()
        self._addresses: network.Addresses | None = None

    def enforce(self, bench: Bench) -> Mode:
        def fill(guard: Guard) -> None:
            holders, ports = entries.holders(bench), self._private_ports.of_leases(bench)
            members = entries.members(bench, guard) if holders or ports else []
            guard.enforce(holders, members)
            if guard.has_private_ports:
                self._private_ports.enforce(bench, guard, ports, members)

        return self._apply(bench.config, fill)

    def close_everything(self, bench: Bench) -> Mode:
        """For when nobody knows what is leased. Whoever is in a lease already keeps what they have."""
        nodes = [node for name in bench.config["targets"] for node in bench.hardware.guarded(name)]
        return self._apply(bench.config, lambda to: to.close_free(nodes))

    def denials(self) -> list[links.Denial]:
        """The latest first."""
        return sorted(self._guard.denials() if self._guard else (), key=lambda denial: -denial.time)

    def opened_at(self, lease_id: int) -> float:
        return self._guard.opened_at(lease_id) if self._guard else 0

    def moved_ports(self) -> dict[int, tuple[int, int]]:
        """For each spare port in use, the lease and the private port that it has bound."""
        return self._guard.moved_ports() if self._guard else {}

    def _guard_for(self, config: Config) -> tuple[Guard, bool]:
        """The guard to fill, and whether it is attached."""
        if self._guard and self._guard.is_in_place(config):
            return self._guard, True
        found = Guard.attached(config)
        last, self._guard = self._guard, found or Guard.load(config, self._guard)
        self._private_ports = PrivatePorts()
        if last:
            last.close()
        return self._guard, bool(found)

    def _apply(self, config: Config, fill: Callable[[Guard], None]) -> Mode:
        try:
            if config["is_detached"]:
                links.detach()
                return DETACHED
            guard, in_place = self._guard_for(config)
            if guard.has_ports:
                self._addresses = self._addresses or network.Addresses()
                guard.set_addresses(network.cookie(), self._addresses.current())
            if guard.has_private_ports:
                self._private_ports.configure(config, guard)
            fill(guard)
            if not in_place:
                guard.attach(config["attach_cgroup"])
        except (BenchleaseError, OSError) as error:
            return failed(BenchleaseError.of(error))
        if guard.overflow:
            message = f"the guard is full, and covers only the older leases: it would need {guard.overflow}"
            return failed(BenchleaseError("guard_full", message, "Let some leases or commands end, or configure less."))
        return attached(config, guard.variant)
