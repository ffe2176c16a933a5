"""Letting a container, a service or a login into a lease. They are only let in: its end doesn't stop them."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..hardware import engines
from ..kernel import cgroup, procfs, systemd
from ..protocol import requests
from ..rules import holding, permissions
from .calls import Call
from .handover import receipt
from .holding import lease_meant, take_control

if TYPE_CHECKING:
    from ..protocol import replies


async def admit(call: Call, request: requests.Admit) -> replies.Admission:
    lease = lease_meant(call, request)
    permissions.require_holder(call.caller, lease)
    if not call.bench.mode.variant:
        message = f"there is no guard to admit anything to: {call.bench.mode.reason}"
        raise BenchleaseError("guard_unavailable", message, "In advisory mode, it can open the devices as it is.")
    home = f"{cgroup.mount_point()}/user.slice/user-{call.caller.uid}.slice"
    find = {"login": _login, "container": _container}.get(request.kind, _unit)
    directory = await call.in_thread(find, call, home, request.name)
    what = f"container {request.name[:12]}" if request.kind == "container" else os.path.basename(directory)
    with call.keeper.change() as bench:
        admitted = (lease := call.standing(lease.id)).admitted
        still_there = {path: admitted[path] for path in admitted if os.path.isdir(path) or path.endswith(".service")}
        holding.admit(bench, lease, still_there, directory, what, take_control(call, lease, request))
    return {**receipt(call, lease), "admitted": what}


def _not_found(what: str) -> BenchleaseError:
    return BenchleaseError("not_running", f"{what} isn't running on this bench", "Start it first, then admit it.")


def _login(call: Call, home: str, _: str) -> str:
    directory = cgroup.directory_of(procfs.pid_of(call.caller.process))
    if session := re.match(rf"{re.escape(home)}/session-\w+\.scope(?=/|$)", directory):
        return session[0]
    hint = "It needs a login of your own that systemd-logind knows: UsePAM yes, and pam_systemd."
    raise BenchleaseError("not_allowed", "this process isn't in a login session of yours", hint)


def _container(call: Call, home: str, container_id: str) -> str:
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
        if not permissions.is_admin(call.bench, call.caller):
            engines.refuse_unless_controlled(engine_of[os.path.basename(path)], call.caller.uid)
        return path
    for path in (path for path in found if cgroup.is_within(path, home)):
        return path
    raise _not_found(f"a container {container_id[:12]} of yours or root's")


def _unit(call: Call, home: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.:@-]*", name, re.ASCII):
        raise BenchleaseError("invalid_request", f"{name!r} isn't a service's name", "See: systemctl")
    unit = name.removesuffix(".service") + ".service"
    for path in cgroup.subtree(home):
        if os.path.basename(path) == unit:
            return path
    if unit not in call.bench.config["admittable_units"]:
        deed = f"admit {unit}, unless it is in lease_confine_admittable_units"
        permissions.require_admin(call.bench, call.caller, deed)
    for path in systemd.directories([unit]):
        return path
    raise _not_found(unit)
