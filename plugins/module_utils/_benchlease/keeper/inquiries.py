"""Requests that change nothing: who holds what, who has it open, who was denied, and what happened."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..config.accounts import user_name
from ..config.stored import configured
from ..durations import timestamp
from ..errors import printable
from ..guard import entries, links
from ..kernel import cgroup
from ..protocol import limits, requests
from ..rules import permissions, queue, reports
from ..rules.targets import PORT, Node
from ..version import VERSION
from . import strangers
from .calls import Call

if TYPE_CHECKING:
    from ..protocol import replies

MAX_DENIALS = 20


def _named_or_all(call: Call, request: requests.OnTargets[object]) -> list[str]:
    return configured(call.bench.config, request.targets) or list(call.bench.config["targets"])


def _nodes(call: Call, names: Iterable[str]) -> dict[Node, tuple[str, str]]:
    """Each one's target and path. A hub is one of the targets behind it."""
    return {node: (name, path) for name in names for node, path in call.bench.hardware.searched(name).items()}


async def _users_without_a_lease(call: Call, names: list[str]) -> dict[str, list[str]]:
    """By target."""
    free = strangers.free(call.bench, names)
    found = await call.openers(free, is_thorough=False)
    guarded = call.bench.hardware.guarded
    users = {x: [y for y in found if y.node in guarded(x)] for x in strangers.free(call.bench, free if found else ())}
    return {name: sorted(set(map(str, some)))[: reports.MOST_NAMED] for name, some in users.items()}


async def status(call: Call, request: requests.OnTargets[replies.Status]) -> replies.Status:
    in_use_by = await _users_without_a_lease(call, _named_or_all(call, request))
    bench, names = call.bench, _named_or_all(call, request)
    wanted = set(names)
    waiters = (lease for lease in queue.in_turn(bench.leases.values()) if not wanted.isdisjoint(lease.targets))
    return {
        **bench.mode.report(),  # type: ignore[typeddict-item]  # It lacks only optional keys.
        "version": VERSION,
        "targets": reports.of_targets(bench, names, in_use_by),
        "queue": [{**reports.of_lease(bench, x), "count": x.wants, "priority": x.priority} for x in waiters],
    }


async def usage(call: Call, request: requests.Usage | requests.Why) -> replies.Usage:
    return (await call.keeper.usage.current()).report(call.keeper.current(), request.since)


async def reconcile(call: Call, _: requests.Reconcile) -> replies.Mode:
    permissions.require_admin(call.bench, call.caller, "apply the configuration")
    await call.keeper.rescan(is_patient=True)
    permissions.require_guard(call.bench)
    return call.bench.mode.report()


async def conflicts(call: Call, request: requests.Conflicts) -> replies.Conflicts:
    names = _named_or_all(call, request)
    nodes = _nodes(call, names)
    found: list[replies.Conflict] = []
    for opener in sorted(await call.openers(names), key=lambda opener: opener.pid):
        if opener.node not in nodes:  # It was plugged in during the search.
            continue
        name = nodes[opener.node][0]
        is_hub = opener.node not in call.bench.hardware.guarded(name)
        is_holder = any(map(opener.is_in_lease, call.bench.holders() if is_hub else call.bench.in_the_way_of([name])))
        found.append(
            {
                "target": name,
                "path": printable(opener.path),
                "pid": opener.pid,
                "process": opener.name,
                "user": opener.user,
                "unit": opener.unit or None,
                "exemption": opener.exemption or None,
                "in_lease": is_holder,
            }
        )
    return {"conflicts": found, "only_own": call.keeper.places.is_own}


def _names_for(denials: list[links.Denial]) -> tuple[dict[int | None, str], dict[int, str]]:
    """The paths of cgroups by their ids, and the names of the denied users."""
    root = cgroup.mount_point()
    paths = {cgroup.id_of(path): printable(path.removeprefix(root)) for path in cgroup.subtree(root)}
    return paths, {uid: user_name(uid) for uid in {denial.uid for denial in denials}}


async def why(call: Call, request: requests.Why) -> replies.Status:
    names, denials = _named_or_all(call, request), call.keeper.enforcer.denials()
    cgroups, users = await call.in_thread(_names_for, denials) if denials else ({}, {})
    nodes = _nodes(call, call.bench.config["targets"])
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


async def explain_device(call: Call, request: requests.ExplainDevice) -> str:
    bench, numbers = call.bench, (request.major, request.minor)
    names = [name for name in bench.config["targets"] if any(x[1:] == numbers for x in bench.hardware.nodes(name))]
    for lease in bench.in_the_way_of(names):
        return f"{lease.names} is leased by {reports.summary(bench, lease)}"
    return f"it belongs to {names[0]}, which the sandbox's `lease` doesn't have" if names else ""


async def log(call: Call, request: requests.Log) -> replies.LogPage:
    names, limit = configured(call.bench.config, request.targets), min(request.limit, limits.LOG_PAGE)
    since = call.bench.clock.now - request.since if request.since else 0
    events, before = call.keeper.ledger.history(names, request.user, limit, request.before, since)
    return {"log": list(map(reports.of_event, events)), "before": before}
