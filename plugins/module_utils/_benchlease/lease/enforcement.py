"""Make the guard say what the ledger does."""

from __future__ import annotations

from ..errors import BenchleaseError
from ..kernel import cgroup, network
from . import guard, units
from .state import Mode
from .targets import PORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .state import BenchState
    from .targets import Node

DETACHED = Mode("an admin has detached the guard")
NOT_INSTALLED = Mode("nothing is installed as root")


def attached(config: Config, variant: str) -> Mode:
    if config["attach_cgroup"] == "/":
        return Mode("the guard is attached to the cgroup root", variant)
    return Mode(f"the guard covers only processes in the cgroup {config['attach_cgroup']}", variant)


def failed(error: BenchleaseError) -> Mode:
    return Mode(error.msg, error=error)


def enforce(state: BenchState, config: Config) -> Mode:
    if config["is_detached"]:
        guard.detach()
        return DETACHED
    holders = _holders(state, config)
    try:
        in_place = guard.Guard.attached(config)
        current = in_place or guard.Guard.load(config)
        try:
            if any(kind == PORT for kind, _, _ in holders):
                current.set_addresses(network.cookie(), network.own_addresses())
            current.enforce(holders, _members(state, config) if holders else set())
            if not in_place:
                current.attach(config["attach_cgroup"])
        finally:
            current.close()
    except BenchleaseError as error:
        return failed(error)
    return attached(config, current.variant)


def _holders(state: BenchState, config: Config) -> dict[Node, int]:
    claims = [(name, lease.id) for lease in state.held for name in state.targets_of(lease)]
    claims += [(name, guard.NOBODY) for name, target in config["targets"].items() if target["require_lease"]]
    holders = {node: holder for name, holder in reversed(claims) for node in state.hardware.guarded(name)}
    others = config["targets"] if any(lease.own_cgroups() for lease in state.held) else ()
    return {**{node: guard.UNLEASED for name in others for node in state.hardware.nodes(name)}, **holders}


def _members(state: BenchState, config: Config) -> set[tuple[int, int]]:
    """The basic guard can't tell that a cgroup is below a member, so it is told of each."""
    listed = [(guard.EXEMPT, directory) for directory in units.directories(config["exempt_units"])]
    for lease in state.held:
        listed += [(holder, directory) for directory in lease.own_cgroups() for holder in (lease.id, guard.UNLEASED)]
        listed += [(lease.id, directory) for directory in lease.admitted]
    below = ((holder, cgroup.id_of(path)) for holder, directory in listed for path in cgroup.subtree(directory))
    return {(holder, cgroup_id) for holder, cgroup_id in below if cgroup_id}
