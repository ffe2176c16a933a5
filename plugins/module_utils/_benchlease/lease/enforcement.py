"""Make the guard say what the ledger does."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..kernel import cgroup
from . import guard, units
from .state import Mode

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
        in_place = guard.Guard.attached(config["attach_cgroup"])
        current = in_place or guard.Guard.load()
        try:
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
    return {node: holder for name, holder in reversed(claims) for node in state.hardware.nodes(name)}


def _members(state: BenchState, config: Config) -> set[tuple[int, int]]:
    """With every cgroup that we know to be below a member, since the basic guard can't tell."""
    runs = {run.cgroup: (lease.id, run.cgroup_id) for lease in state.held for run in lease.runs if run.cgroup_id}
    members = set()
    for directory, (_, cgroup_id) in runs.items():
        ancestor = directory
        while ancestor != "/":
            if ancestor in runs:
                members.add((runs[ancestor][0], cgroup_id))
            ancestor = os.path.dirname(ancestor)
    exempt = (below for directory in units.directories(config["exempt_units"]) for below in cgroup.subtree(directory))
    return members | {(guard.EXEMPT, cgroup_id) for cgroup_id in map(cgroup.id_of, exempt) if cgroup_id}
