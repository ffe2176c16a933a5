"""Letting a container, a service or a login into a lease. They are only let in: its end doesn't stop them."""

from __future__ import annotations

import os
import re

from ..errors import BenchleaseError
from ..kernel import cgroup
from . import engines, units
from .holding import own_lease

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .desk import Desk

MAX_ADMITTED = 64  # For each user.


def admit(desk: Desk, targets: list[str], token: str, kind: str, name: str, pid: int) -> dict[str, object]:
    lease = own_lease(desk, targets, token)
    if not desk.state.mode.variant:
        message = f"there is no guard to admit anything to: {desk.state.mode.fields['reason']}"
        raise BenchleaseError("guard_unavailable", message, "In advisory mode, it can open the devices as it is.")
    home = f"{cgroup.mount_point()}/user.slice/user-{desk.caller.uid}.slice"
    if kind == "login":
        desk.caller.own_ancestor(pid)
        directory = _login(home, pid)
    else:
        directory = _container(desk, home, name) if kind == "container" else _unit(desk, home, name)
    what = f"{'container ' + name[:12] if kind == 'container' else os.path.basename(directory)}"
    admitted = {
        path: title for path, title in lease.admitted.items() if os.path.isdir(path) or path.endswith(".service")
    }
    others = (other for other in desk.state.held if other.uid == lease.uid and other is not lease)
    if len(admitted) + sum(len(other.admitted) for other in others) >= MAX_ADMITTED:
        raise BenchleaseError("invalid_request", f"your leases have admitted {MAX_ADMITTED}", "Stop some first.")
    desk.ledger.update(lease, admitted={**admitted, directory: what})
    desk.ledger.record("admitted", lease.targets, desk.caller.name, what, lease)
    desk.reconcile()
    return {**desk.receipt(lease), "admitted": what}


def _not_found(what: str) -> BenchleaseError:
    return BenchleaseError("not_running", f"{what} isn't running on this bench", "Start it first, then admit it.")


def _login(home: str, pid: int) -> str:
    if session := re.match(rf"{re.escape(home)}/session-\w+\.scope(?=/|$)", cgroup.directory_of(pid)):
        return session[0]
    hint = "It needs a login of your own that systemd-logind knows: UsePAM yes, and pam_systemd."
    raise BenchleaseError("not_allowed", "this process isn't in a login session of yours", hint)


def _container(desk: Desk, home: str, container_id: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", container_id):
        raise BenchleaseError("invalid_request", "a container is given by its whole id", "See: docker ps --no-trunc")
    engine_of = {
        f"docker-{container_id}.scope": "docker",
        f"libpod-{container_id}.scope": "podman",
        container_id: "docker",
    }
    found = [path for path in cgroup.subtree(cgroup.mount_point()) if os.path.basename(path) in engine_of]
    # Any user can give that name to a cgroup in their own slice.
    for path in (path for path in found if not cgroup.is_within(path, os.path.dirname(home))):
        if not desk.caller.is_admin(desk.config):
            engines.refuse_unless_controlled(engine_of[os.path.basename(path)], desk.caller.uid)
        return path
    for path in (path for path in found if cgroup.is_within(path, home)):
        return path
    raise _not_found(f"a container {container_id[:12]} of yours or root's")


def _unit(desk: Desk, home: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.:@-]*", name, re.ASCII):
        raise BenchleaseError("invalid_request", f"{name!r} isn't a service's name", "See: systemctl")
    unit = name.removesuffix(".service") + ".service"
    for path in cgroup.subtree(home):
        if os.path.basename(path) == unit:
            return path
    if unit not in desk.config["admittable_units"]:
        desk.refuse_unless_admin(f"admit {unit}, unless it is in lease_confine_admittable_units")
    for path in units.directories([unit]):
        return path
    raise _not_found(unit)
