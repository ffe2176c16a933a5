"""What holders and admins do with leases and targets once they are taken."""

from __future__ import annotations

import time

from ..errors import BenchleaseError
from . import report, terms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .desk import Desk
    from .ledger import Lease


def own_lease(desk: Desk, targets: list[str], token: str) -> Lease:
    leases = [x for x in desk.leases_on(targets) if not (x.ending or x.client)] if targets else [desk.lease_of(token)]
    if len(leases) != 1:
        hint = "Name the targets of one lease. See: benchlease status"
        raise BenchleaseError("invalid_request", f"{len(leases) or 'no'} leases hold {', '.join(targets)}", hint)
    desk.refuse_unless_owner(leases[0], admins_too=False)
    return leases[0]


def describe(desk: Desk, targets: list[str], token: str) -> dict[str, object]:
    return desk.receipt(own_lease(desk, targets, token))


def renew(desk: Desk, targets: list[str], token: str, ttl: int) -> dict[str, object]:
    lease = own_lease(desk, targets, token)
    if not lease.ttl:
        raise BenchleaseError("invalid_request", "that lease lasts as long as its command", "Only `acquire` has a TTL.")
    wanted, limit = time.time() + (ttl or lease.ttl), terms.latest_end(lease, desk.config)
    desk.ledger.update(lease, ttl=ttl or lease.ttl, expires=min(wanted, limit))
    desk.ledger.record("renewed", lease.targets, lease.user, lease=lease)
    desk.reconcile()
    return {**desk.receipt(lease), "is_at_limit": limit < wanted}


def release(desk: Desk, targets: list[str], token: str) -> dict[str, object]:
    leases = desk.leases_on(targets) if targets else [desk.lease_of(token)]
    for lease in leases:
        desk.refuse_unless_owner(lease, admins_too=True)
    return {"released": _end(desk, leases, "released", "")}


def preempt(desk: Desk, targets: list[str], reason: str) -> dict[str, object]:
    desk.refuse_unless_admin("preempt")
    return {"preempted": _end(desk, desk.leases_in_the_way_of(desk.configured(targets)), "preempted", reason)}


def _end(desk: Desk, leases: list[Lease], event: str, reason: str) -> list[dict[str, object]]:
    reports = [report.lease_report(lease) for lease in leases]
    for lease in leases:
        desk.ledger.end(lease, event, desk.caller.name, reason)
    desk.reconcile()
    for lease in leases:
        if desk.state.lease(lease.id):
            desk.refuse_if_faulty(lease)
            raise BenchleaseError(
                "busy",
                f"{', '.join(lease.targets)} isn't free yet: a killed process of the lease hasn't ended",
                "It is probably stuck in a driver. The lease ends by itself when the process does.",
            )
    return reports


def drain(desk: Desk, targets: list[str], reason: str) -> dict[str, object]:
    desk.refuse_unless_admin("drain")
    names = desk.configured(targets)
    for name in names:
        desk.ledger.drain(name, desk.caller.name, reason)
    desk.ledger.record("drained", names, desk.caller.name, reason)
    desk.reconcile()
    return {"drained": names, "leases": [report.lease_report(lease) for lease in desk.leases_on(names)]}


def resume(desk: Desk, targets: list[str]) -> dict[str, object]:
    desk.refuse_unless_admin("resume")
    names = [name for name in desk.configured(targets) if name in desk.state.drains]
    for name in names:
        desk.ledger.resume(name)
    if names:
        desk.ledger.record("resumed", names, desk.caller.name)
    desk.reconcile()
    return {"resumed": names}


def farewell(desk: Desk, lease_id: int) -> dict[str, object]:
    """For a run whose command has ended: what to tell its user, if that wasn't the command's own doing."""
    ending = desk.ledger.ending_of(lease_id)
    return {"notice": report.ending_summary(ending) if ending and ending["event"] != "finished" else None}
