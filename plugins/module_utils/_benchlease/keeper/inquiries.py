"""Requests that change nothing: who holds what, who has it open, and what happened."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..config.stored import configured
from ..errors import printable
from ..protocol import limits, requests
from ..rules import permissions, queue, reports
from ..rules.targets import Node
from ..version import VERSION
from . import strangers
from .calls import Call

if TYPE_CHECKING:
    from ..protocol import replies


def named_or_all(call: Call, request: requests.OnTargets[object]) -> list[str]:
    return configured(call.bench.config, request.targets) or list(call.bench.config["targets"])


def nodes_of(call: Call, names: Iterable[str]) -> dict[Node, tuple[str, str]]:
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
    in_use_by = await _users_without_a_lease(call, named_or_all(call, request))
    bench, names = call.bench, named_or_all(call, request)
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
    names = named_or_all(call, request)
    nodes = nodes_of(call, names)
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
