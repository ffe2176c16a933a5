"""Make the guard say what the ledger does."""

from __future__ import annotations

from ..errors import BenchleaseError
from ..kernel import cgroup, network
from . import guard, units
from .state import Mode
from .targets import PORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from .config import Config
    from .state import BenchState
    from .targets import Hardware, Node

MOST_BELOW = 64
DETACHED = Mode("an admin has detached the guard")
NOT_INSTALLED = Mode("nothing is installed as root")


def attached(config: Config, variant: str) -> Mode:
    if config["attach_cgroup"] == "/":
        return Mode("the guard is attached to the cgroup root", variant)
    return Mode(f"the guard covers only processes in the cgroup {config['attach_cgroup']}", variant)


def failed(error: BenchleaseError) -> Mode:
    return Mode(error.msg, error=error)


def enforce(state: BenchState, config: Config) -> Mode:
    holders = _holders(state, config)
    return _apply(config, holders, lambda to: to.enforce(holders, _members(state, config, to) if holders else []))


def close_everything(hardware: Hardware, config: Config) -> None:
    """For when nobody knows what is leased. Whoever is in a lease already keeps what they have."""
    nodes = [node for name in config["targets"] for node in hardware.guarded(name)]
    _apply(config, nodes, lambda to: to.close_free(nodes))


def _apply(config: Config, nodes: Iterable[Node], fill: Callable[[guard.Guard], None]) -> Mode:
    if config["is_detached"]:
        guard.detach()
        return DETACHED
    try:
        in_place = guard.Guard.attached(config)
        current = in_place or guard.Guard.load(config)
        try:
            if any(kind == PORT for kind, _, _ in nodes):
                current.set_addresses(network.cookie(), network.own_addresses())
            fill(current)
            if not in_place:
                current.attach(config["attach_cgroup"])
        finally:
            current.close()
    except BenchleaseError as error:
        return failed(error)
    if current.overflow:
        message = f"the guard is full, and covers only the older leases: it would need {current.overflow}"
        return failed(BenchleaseError("guard_full", message, "Let some leases or commands end, or configure less."))
    return attached(config, current.variant)


def _holders(state: BenchState, config: Config) -> dict[Node, int]:
    by_age = sorted(state.held, key=lambda lease: lease.started)
    claims = [(name, lease.id) for lease in by_age for name in state.targets_of(lease)]
    claims += [(name, guard.NOBODY) for name, target in config["targets"].items() if target["require_lease"]]
    holders: dict[Node, int] = {}
    for name, holder in claims:
        for node in state.hardware.guarded(name):
            holders.setdefault(node, holder)
    for name in config["targets"] if any(lease.own_cgroups() for lease in state.held) else ():
        for node in state.hardware.nodes(name):
            holders.setdefault(node, guard.UNLEASED)
    return holders


def _members(state: BenchState, config: Config, to: guard.Guard) -> list[tuple[int, int]]:
    listed = [(guard.EXEMPT, directory) for directory in units.directories(config["exempt_units"])]
    own = [(lease.id, directory) for lease in state.held for directory in lease.own_cgroups()]
    own.sort(key=lambda member: cgroup.id_of(member[1]) or 0)  # Ids only grow.
    listed += [(holder, directory) for lease_id, directory in own for holder in (lease_id, guard.UNLEASED)]
    listed += [(lease.id, directory) for lease in state.held for directory in lease.admitted]
    if to.variant == "basic":  # It can't tell that a cgroup is below a member, so it is told of each.
        listed = [(holder, path) for holder, directory in listed for path in cgroup.subtree(directory, MOST_BELOW)]
    return [(holder, cgroup_id) for holder, path in listed if (cgroup_id := cgroup.id_of(path))]
