"""What the guard's maps should hold: who has each node, and which cgroups may open it."""

from __future__ import annotations

from ..kernel import cgroup, systemd
from ..rules.bench import Bench
from ..rules.targets import Node
from . import links
from .links import Guard

MOST_BELOW = 64


def holders(bench: Bench) -> dict[Node, int]:
    """For each node in the guard's map, the lease that has it. The oldest leases come first."""
    targets, leases = bench.config["targets"], sorted(bench.holders(), key=lambda lease: lease.started)
    claims = [(name, lease.id) for lease in leases for name in bench.targets_of(lease)]
    claims += [(name, links.NOBODY) for name, target in targets.items() if target["require_lease"]]
    found: dict[Node, int] = {}
    for name, holder in claims:
        for node in bench.hardware.guarded(name):
            found.setdefault(node, holder)
    for name in targets if any(lease.own_cgroups() for lease in leases) else ():
        for node in bench.hardware.nodes(name):
            found.setdefault(node, links.UNLEASED)
    return found


def members(bench: Bench, guard: Guard) -> list[tuple[int, int]]:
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
