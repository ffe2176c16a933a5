"""`why`: the guard's latest denials, each with its cause and what to do."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..config.accounts import user_name
from ..durations import timestamp
from ..errors import printable
from ..guard import entries, links
from ..kernel import cgroup
from ..protocol import requests
from ..rules import reports
from ..rules.targets import PORT, Node
from .calls import Call
from .inquiries import named_or_all, nodes_of, status, usage

if TYPE_CHECKING:
    from ..protocol import replies

MAX_DENIALS = 20


def _names_for(denials: list[links.Denial]) -> tuple[dict[int | None, str], dict[int, str]]:
    """The paths of cgroups by their ids, and the names of the denied users."""
    root = cgroup.mount_point()
    paths = {cgroup.id_of(path): printable(path.removeprefix(root)) for path in cgroup.subtree(root)}
    return paths, {uid: user_name(uid) for uid in {denial.uid for denial in denials}}


async def why(call: Call, request: requests.Why) -> replies.Status:
    names, denials = named_or_all(call, request), call.keeper.enforcer.denials()
    cgroups, users = await call.in_thread(_names_for, denials) if denials else ({}, {})
    nodes = nodes_of(call, call.bench.config["targets"])
    moved = set(call.keeper.enforcer.moved_ports().values())
    explained: list[replies.Denial] = []
    for denial in denials:
        if denial.role == links.PRIVATE:
            denial.lease_id = _lease_aimed_at(call, denial, moved)
        entry = _explained(call, denial, nodes, users[denial.uid], cgroups.get(denial.cgroup_id))
        explained += [entry] if not request.targets or entry["target"] in names else []
        if len(explained) == MAX_DENIALS:
            break
    reply: replies.Status = {**await status(call, request), "denials": explained}
    if request.since:
        reply["usage"] = await usage(call, request)
    return reply


def _lease_aimed_at(call: Call, denial: links.Denial, moved: set[tuple[int, int]]) -> int:
    """Several leases may serve one private port. The user's own is the likeliest."""
    serving = (x for x in call.bench.holders() if (x.id, denial.node[1]) in moved and x.started <= denial.time)
    own = [lease.id for lease in serving if lease.is_open_to(denial.uid)]
    return own[0] if own and denial.lease_id not in own else denial.lease_id


def _explained(
    call: Call, denial: links.Denial, nodes: dict[Node, tuple[str, str]], user: str, cgroup_path: str | None
) -> replies.Denial:
    unknown = ("port {1}" if denial.node[0] == PORT else "device {1}:{2}").format(*denial.node)
    name, path = nodes.get(denial.node, (None, unknown))
    lease, spares = call.bench.leases.get(denial.lease_id), f"ports {links.SPARE_PORTS[0]} to {links.SPARE_PORTS[-1]}"
    if denial.role == links.SPARE:
        cause, advice = f"{spares} are kept for leases' private ports", "Use another port."
    elif denial.role == links.NO_SPARE:
        name = lease.targets[0] if lease else name
        cause, advice = f"leases' private ports have used up {spares}", "Try again when other leases have ended."
    elif lease:
        name = name if name in lease.targets else lease.targets[0]
        cause = f"it is leased by {reports.summary(call.bench, lease)}"
        advice = f"Queue: benchlease run {name} --wait -- COMMAND"
        if lease.is_open_to(denial.uid):
            is_own = lease.uid == denial.uid
            way = f"in the lease: benchlease run --join {name} -- COMMAND"
            way = "with its token: benchlease run -- COMMAND" if lease.token and is_own else way
            whose = "its own user's lease" if is_own else "the lease that is shared with its user"
            advice = f"The process is outside {whose}. Stop it, and start it {way}"
        if denial.role == links.PRIVATE:
            cause = f"the server there is private to the lease of {reports.summary(call.bench, lease)}"
            advice += ". For ssh -L, give that login's run --admit-login" if lease.uid == denial.uid else ""
    elif entries.HUB <= denial.lease_id < links.UNLEASED:
        cause = "it is a hub, through which a leased board could be switched off"
        advice = "A target's hook may switch ports, and so may a holder while no other lease is behind that hub."
    elif denial.lease_id == links.UNLEASED:
        cause, advice = "the process is in a lease on other targets", f"Lease {name or 'its target'} along with those."
    elif denial.lease_id == links.NOBODY:
        cause, advice = "it is closed while nobody holds it", f"Lease it: benchlease run {name or 'TARGET'} -- COMMAND"
    else:
        ending = call.keeper.ledger.ending_of(denial.lease_id)
        name = ending.targets[0] if ending and name not in ending.targets else name
        cause, advice = f"it was leased by {ending.user if ending else 'someone'}", "That lease is over. Try again."
        if denial.role == links.PRIVATE:
            cause = f"the server there was private to a lease of {ending.user if ending else 'someone'}"
            advice = "That lease is over. If its server still runs, restart that."
    return {
        "time": timestamp(denial.time),
        "count": denial.count,
        "target": name,
        "path": path,
        "process": denial.name or None,
        "pid": denial.pid or None,
        "user": user,
        "cgroup": cgroup_path,
        "lease": reports.of_lease(call.bench, lease) if lease else None,
        "cause": cause,
        "advice": advice,
    }
