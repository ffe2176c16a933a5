"""Making the guard's maps say what the ledger does."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..kernel import cgroup, network, systemd
from ..rules.bench import Bench, Mode
from ..rules.targets import PORT, Node
from . import links
from .links import Guard

if TYPE_CHECKING:
    from ..config.stored import Config

MOST_BELOW = 64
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
        holders = _holders(bench)
        return self._apply(
            bench.config, holders, lambda to: to.enforce(holders, _members(bench, to) if holders else [])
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


def _holders(bench: Bench) -> dict[Node, int]:
    """For each node in the guard's map, the lease that has it. The oldest leases come first."""
    targets, leases = bench.config["targets"], sorted(bench.holders(), key=lambda lease: lease.started)
    claims = [(name, lease.id) for lease in leases for name in bench.targets_of(lease)]
    claims += [(name, links.NOBODY) for name, target in targets.items() if target["require_lease"]]
    holders: dict[Node, int] = {}
    for name, holder in claims:
        for node in bench.hardware.guarded(name):
            holders.setdefault(node, holder)
    for name in targets if any(lease.own_cgroups() for lease in leases) else ():
        for node in bench.hardware.nodes(name):
            holders.setdefault(node, links.UNLEASED)
    return holders


def _members(bench: Bench, guard: Guard) -> list[tuple[int, int]]:
    """Each lease's id with the id of each cgroup that may open its nodes."""
    own: list[tuple[int, int, str]] = []
    for lease in bench.holders():
        runs = (run for run in lease.runs if run.boot == bench.clock.boot and cgroup.id_of(run.cgroup) == run.cgroup_id)
        own += [(run.cgroup_id, lease.id, run.cgroup) for run in runs]
        own += [(cgroup.id_of(lease.sandbox.slice) or 0, lease.id, lease.sandbox.slice)] if lease.sandbox else []
    listed = [(links.EXEMPT, directory) for directory in systemd.directories(bench.config["exempt_units"])]
    # Ids only grow, so in a full map the older cgroups keep their place.
    listed += [(holder, directory) for _, lease_id, directory in sorted(own) for holder in (lease_id, links.UNLEASED)]
    listed += [(lease.id, directory) for lease in bench.holders() for directory in lease.admitted]
    if guard.variant == "basic":  # It can't tell that a cgroup is below a member, so it is told of each.
        listed = [(holder, path) for holder, directory in listed for path in cgroup.subtree(directory, MOST_BELOW)]
    return [(holder, cgroup_id) for holder, path in listed if (cgroup_id := cgroup.id_of(path))]
