"""Leases that a sandbox holds. While it is replaced, it holds both what it had and what it will have."""

from __future__ import annotations

import os
import re

from ..errors import BenchleaseError
from ..kernel import cgroup, procfs
from . import engines, report, selection, slices, taking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .desk import Desk
    from .ledger import Lease


def _leases_of(desk: Desk, engine: str, name: str) -> list[Lease]:
    engines.refuse_unless_controlled(engine, desk.caller.uid)
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]*", name):
        raise BenchleaseError("invalid_request", f"{name!r} isn't a container's name", "See: docker ps")
    holders = (lease for lease in desk.state.held if lease.sandbox and not lease.ending)
    return [lease for lease in holders if (lease.sandbox["engine"], lease.sandbox["name"]) == (engine, name)]


def hold(desk: Desk, wish: taking.Wish, engine: str, name: str, prefer: list[str]) -> dict[str, object]:
    """Takes what the sandbox lacks. For a tag, `prefer` are the targets that its container was made for."""
    held = _leases_of(desk, engine, name)
    if desk.state.mode.variant != "full":
        problem = (
            "this kernel's guard can't follow a container"
            if desk.state.mode.variant
            else desk.state.mode.fields["reason"]
        )
        hint = "It needs the guard attached, on Linux 6.1 or later. See: benchlease doctor"
        raise BenchleaseError("lease_unsupported", f"a sandbox can't hold a lease here: {problem}", hint)
    directory = slices.directory_for(engine, name)
    starter = f"{procfs.boot_id()} {desk.caller.own_ancestor(wish['pid'])}"
    sandbox = {"engine": engine, "name": name, "slice": directory, "starter": starter}
    for lease in held:
        desk.ledger.update(lease, sandbox=sandbox)

    candidates = sorted(selection.candidates(desk, wish), key=lambda target: target not in prefer)
    count = wish["count"] if wish["tag"] else len(candidates)
    targets = [target for target in candidates if any(target in lease.targets for lease in held)][:count]
    is_new = len(targets) < count
    if is_new:
        rest: taking.Wish = {
            **wish,
            "targets": [t for t in candidates if t not in targets],
            "count": count - len(targets),
        }
        taking.take(desk, {**rest, "wait": False, "preempt": False, "defer": False}, sandbox=sandbox)
        targets += desk.state.leases[-1].targets
    else:
        desk.reconcile()
    return {
        "changed": is_new,
        "targets": sorted(targets),
        "cdi": desk.state.hardware.cdi_ids(sorted(targets)),
        "cgroup": directory[len(cgroup.mount_point()) :],
        "slice": os.path.basename(directory),
    }


def let_go(desk: Desk, engine: str, name: str, keep: list[str]) -> dict[str, object]:
    """Of all but `keep`, which its running container uses."""
    for lease in _leases_of(desk, engine, name):
        kept, dropped = (
            [target for target in lease.targets if (target in keep) == is_kept] for is_kept in (True, False)
        )
        if not keep:
            desk.ledger.end(lease, "released", desk.caller.name)
        elif dropped:  # Its end would stop the container.
            desk.ledger.record("released", dropped, desk.caller.name, lease=lease)
            desk.ledger.update(lease, targets=kept)
            if not kept:
                desk.ledger.remove_lease(lease)
    desk.reconcile()
    return {"leases": list(map(report.lease_report, _leases_of(desk, engine, name)))}
