"""What the guard's maps should hold: who has each node, and which cgroups may open it."""

from __future__ import annotations

from ..config import locations
from ..kernel import cgroup, systemd
from ..rules.bench import Bench
from ..rules.targets import Node
from . import links
from .links import Guard

MOST_BELOW = 64
# In place of a lease's id: the holder of a hub with several leases behind it. With only one, that lease's id is added.
HUB = 2**63


def _hub_holders(bench: Bench) -> dict[Node, int]:
    """Through a hub's node, the power of all its ports can be switched."""
    found: dict[Node, int] = {}
    for lease in bench.holders():
        for node in {node for name in bench.targets_of(lease) for node in bench.hardware.hubs(name)}:
            found[node] = HUB if node in found else HUB + lease.id
    return found


def holders(bench: Bench) -> dict[Node, int]:
    """For each node in the guard's map, the lease that has it. The oldest leases come first."""
    targets, leases = bench.config["targets"], sorted(bench.holders(), key=lambda lease: lease.started)
    claims = [(name, lease.id) for lease in leases for name in bench.targets_of(lease)]
    claims += [(name, links.NOBODY) for name, target in targets.items() if target["require_lease"]]
    found: dict[Node, int] = {}
    for name, holder in claims:
        for node in bench.hardware.guarded(name):
            found.setdefault(node, holder)
    for node, holder in _hub_holders(bench).items():
        found.setdefault(node, holder)
    if any(lease.own_cgroups() for lease in leases):
        for nodes in (*map(bench.hardware.nodes, targets), *(twin.nodes for twin in bench.hardware.twins())):
            for node in nodes:
                found.setdefault(node, links.UNLEASED)
    return found


def members(bench: Bench, guard: Guard) -> list[tuple[int, int]]:
    """Each lease's id with the id of each cgroup that may open its nodes."""
    own: list[tuple[int, int, str]] = []
    for lease in bench.holders():
        runs = (run for run in lease.runs if run.boot == bench.clock.boot and cgroup.id_of(run.cgroup) == run.cgroup_id)
        own += [(run.cgroup_id, lease.id, run.cgroup) for run in runs]
        own += [(cgroup.id_of(lease.sandbox.slice) or 0, lease.id, lease.sandbox.slice)] if lease.sandbox else []
    # The keeper opens a disk to learn whether it is mounted.
    has_disks = bench.hardware.scan.partitions or any(node[0] for x in bench.hardware.scan.cables for node in x.nodes)
    exempt = [*bench.config["exempt_units"], *[locations.KEEPER_UNIT] * bool(has_disks)]
    listed = [(links.EXEMPT, directory) for directory in (*systemd.directories(exempt), *bench.exempt_containers)]
    # Ids only grow, so in a full map the older cgroups keep their place.
    listed += [(holder, directory) for _, lease_id, directory in sorted(own) for holder in (lease_id, links.UNLEASED)]
    listed += [(lease.id, directory) for lease in bench.holders() for directory in lease.admitted]
    hubs = set(_hub_holders(bench).values())
    listed += [(HUB + holder, directory) for holder, directory in listed if holder and HUB + holder in hubs]
    hooks = {run.cgroup for lease in bench.holders() for run in lease.runs if run.is_hook}
    listed += [(hub, directory) for _, _, directory in own if directory in hooks for hub in hubs]
    if guard.variant == "basic":  # It can't tell that a cgroup is below a member, so it is told of each.
        listed = [(holder, path) for holder, directory in listed for path in cgroup.subtree(directory, MOST_BELOW)]
    return [(holder, cgroup_id) for holder, path in listed if (cgroup_id := cgroup.id_of(path))]
