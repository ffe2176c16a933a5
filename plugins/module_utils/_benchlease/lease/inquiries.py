"""Questions that change nothing: who holds what, who has it open, who was denied, and what happened."""

from __future__ import annotations

from ..errors import printable
from ..kernel import cgroup
from ..version import VERSION
from . import guard, queue, report
from .caller import user_name
from .targets import PORT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .desk import Desk
    from .targets import Node

MAX_DENIALS = 20


def status(desk: Desk, targets: list[str]) -> dict[str, object]:
    state, names = desk.state, desk.configured(targets) or list(desk.config["targets"])
    held = {name: report.lock_report(name, holder) for name, holder in state.foreign_locks.items()}
    held.update({name: report.lease_report(lease) for lease in state.held for name in lease.targets})
    listed = [
        {
            "name": name,
            "state": "leased" if name in held else "drained" if name in state.drains else "free",
            "lease": held.get(name),
            "drain": report.drain_report(state.drains[name]) if name in state.drains else None,
            "nodes": sorted(state.hardware.nodes(name).values()),
            "absent": state.hardware.absent(name),
            **{key: desk.config["targets"][name][key] for key in ("tags", "users", "require_lease", "ports", "cdi")},
        }
        for name in names
    ]
    waiters = [lease for lease in queue.in_turn(state.leases) if not set(names).isdisjoint(lease.targets)]
    waiting = list(map(report.waiter_report, waiters))
    return {**state.mode.fields, "version": VERSION, "targets": listed, "queue": waiting}


def _nodes(desk: Desk, names: list[str]) -> dict[Node, tuple[str, str]]:
    """Each one's target and path."""
    return {node: (name, path) for name in names for node, path in desk.state.hardware.guarded(name).items()}


def conflicts(desk: Desk, targets: list[str]) -> dict[str, object]:
    names = desk.configured(targets) or list(desk.config["targets"])
    nodes, found = _nodes(desk, names), []
    for opener in desk.openers(names):
        name = nodes[opener.node][0]
        is_holder = any(
            any(map(opener.is_in, (*lease.own_cgroups(), *lease.admitted)))
            or any(opener.process in (run.runner, run.command) for run in lease.runs)
            for lease in desk.leases_in_the_way_of([name])
        )
        process = {"pid": opener.pid, "process": opener.name, "user": opener.user}
        found.append({"target": name, "path": printable(opener.path), **process, "in_lease": is_holder})
    return {"conflicts": found, "only_own": desk.ledger.places.is_own}


def why(desk: Desk, targets: list[str]) -> dict[str, object]:
    names = desk.configured(targets) or list(desk.config["targets"])
    denials, nodes = [], _nodes(desk, list(desk.config["targets"]))
    if desk.state.mode.variant and (attached := guard.Guard.attached(desk.config)):
        denials = sorted(attached.denials(), key=lambda denial: -denial.time)
        attached.close()
    root = cgroup.find_mount_point() or ""
    cgroups = {cgroup.id_of(path): path[len(root) :] for path in cgroup.subtree(root)} if denials else {}
    explained = (_explained(desk, denial, nodes, cgroups.get(denial.cgroup_id)) for denial in denials)
    relevant = [entry for entry in explained if not targets or entry["target"] in names]
    return {**status(desk, targets), "denials": relevant[:MAX_DENIALS]}


def _explained(
    desk: Desk, denial: guard.Denial, nodes: dict[Node, tuple[str, str]], cgroup_path: str | None
) -> dict[str, object]:
    name, path = nodes.get(
        denial.node, (None, ("port {1}" if denial.node[0] == PORT else "device {1}:{2}").format(*denial.node))
    )
    lease = desk.state.lease(denial.lease_id)
    if lease:
        name = name if name in lease.targets else lease.targets[0]
        cause, advice = f"it is leased by {report.summary(lease)}", f"Queue: benchlease run {name} --wait -- COMMAND"
        if lease.uid == denial.uid:
            way = "with its token: benchlease run -- COMMAND" if lease.token else "from the command that holds it."
            advice = f"The process is outside its own user's lease. Stop it, and start it {way}"
    elif denial.lease_id == guard.UNLEASED:
        cause, advice = "the process is in a lease on other targets", f"Lease {name or 'its target'} along with those."
    elif denial.lease_id == guard.NOBODY:
        cause, advice = "it is closed while nobody holds it", f"Lease it: benchlease run {name or 'TARGET'} -- COMMAND"
    else:
        ending = desk.ledger.ending_of(denial.lease_id) or {"user": "someone", "targets": name or ""}
        name = name if name in ending["targets"].split() else ending["targets"].partition(" ")[0]
        cause, advice = f"it was leased by {ending['user']}", "That lease is over. Try again."
    return {
        "time": report.timestamp(denial.time),
        "count": denial.count,
        "target": name,
        "path": path,
        "process": denial.name or None,
        "pid": denial.pid or None,
        "user": user_name(denial.uid),
        "cgroup": cgroup_path and printable(cgroup_path),
        "lease": lease and report.lease_report(lease),
        "cause": cause,
        "advice": advice,
    }


def closer_of(desk: Desk, major: int, minor: int) -> dict[str, object]:
    """What closes a device to a container, in words."""
    names = [
        name for name in desk.config["targets"] if any(n[1:] == (major, minor) for n in desk.state.hardware.nodes(name))
    ]
    for lease in desk.leases_in_the_way_of(names):
        return {"cause": f"{', '.join(lease.targets)} is leased by {report.summary(lease)}"}
    return {"cause": f"it belongs to {names[0]}, which the sandbox's `lease` doesn't have" if names else None}


def log(desk: Desk, targets: list[str], user: str, limit: int) -> dict[str, object]:
    return {"log": list(map(report.event_report, desk.ledger.history(desk.configured(targets), user, limit)))}
