"""The container's first process: confines itself, then becomes the workload. On any doubt it exits instead."""

from __future__ import annotations

import errno
import json
import os
import resource
import signal  # noqa: F401 - spawn.become imports it after Landlock has closed the runtime
import stat
import sys
import warnings  # noqa: F401 - and so does os.execvpe
from typing import TYPE_CHECKING

from ..cdi import paths
from ..cdi.context import Context
from ..cdi.policy import Policy
from ..cdi.requirements import Requirements
from ..errors import BenchleaseError
from ..kernel import credentials, landlock, procfs, spawn
from . import grants, inspection
from .identity import Identity
from .plan import CONTEXT, PLAN, VERDICT, VERSION
from .rules import rules_for

if TYPE_CHECKING:
    from .plan import Plan

REFUSED = 125


def main() -> int:
    verdict = None
    try:
        inspection.verify_own_mount(paths.SUPERVISOR)
        # Opened now, closed on exec, and out of the workload's reach by name.
        verdict = os.open(VERDICT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        _supervise(json.loads(procfs.read(PLAN)), sys.argv[1:], verdict)
    except Exception as failure:
        error = BenchleaseError.of(failure)
        if verdict is not None:
            _announce(verdict, {"error": error.as_dict()})
        sys.stderr.write(f"benchlease: {error.msg} [{error.code}]\nbenchlease: {error.hint}\n")
    return REFUSED


def _announce(verdict: int, fields: dict[str, object]) -> None:
    os.ftruncate(verdict, 0)
    os.pwrite(verdict, json.dumps({"version": VERSION, **fields}).encode() + b"\n", 0)


def _supervise(plan: Plan, command: list[str], verdict: int) -> None:
    abi = landlock.abi_version()
    if not abi:
        raise BenchleaseError(
            "landlock_unavailable",
            "this container can't use Landlock, so the workload wasn't started",
            "It needs Linux 5.13 or later with landlock in its lsm= list, and a seccomp profile that allows it.",
        )
    policy = Policy(plan["policy"])
    needs = _resolve(policy, plan["only_resolve"]) if plan["has_devices"] else None
    if plan["only_resolve"]:
        _announce(verdict, {"specs": {spec.file: spec.version for spec in needs.specs} if needs else {}})
        return

    identity = Identity(plan["user"], plan["may_be_root"], plan["groups"])
    home = identity.own_home()
    environment = _environment(plan, home or "/tmp")
    gids = sorted(needs.gids) if needs else []
    _share_standard_streams()
    credentials.become(identity.uid, identity.gid, sorted({*identity.groups, *gids}))

    # Each rule takes a descriptor, and a spec can have more mounts than the usual limit allows.
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    places = {"ro": _if_ordinary(os.getcwd()), "rw": _if_ordinary(home)}
    granted = grants.open_grants(rules_for(plan, policy, needs, places), plan["runtime"])
    grants.enforce(granted, abi)
    for grant in granted:
        os.close(grant.descriptor)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    _verify_runnable(command[0], os.environ.get("PATH", os.defpath).split(":"))
    rules = [grant.rule._asdict() for grant in granted]
    _announce(verdict, {"rules": rules, "additional_gids": gids, "landlock_abi": abi})
    spawn.become(command, environment)


def _resolve(policy: Policy, only_resolve: bool) -> Requirements:
    from ..cdi.registry import Registry  # A sandbox without devices needn't wait for yaml.

    context = Context.load(CONTEXT)
    for directory in context.spec_dirs:
        inspection.verify_own_mount(directory["path"])
    needs = Requirements(Registry(context.spec_dirs, on_host=False), context.selected_devices, policy)
    if not only_resolve:
        inspection.verify_injected(needs)
    return needs


def _environment(plan: Plan, home: str) -> dict[bytes, bytes]:
    """The image's and the task's variables, which were kept from this process, under those of the daemon and CDI."""
    inherited = procfs.initial_environment()
    for ours in (b"HOME", b"LC_ALL"):
        inherited.pop(ours, None)
    planned = {"HOME": home, **plan["environment"]}
    return {**{os.fsencode(name): os.fsencode(value) for name, value in planned.items()}, **inherited}


def _share_standard_streams() -> None:
    """The runtime gave these pipes to root, and programs reopen them as /dev/stdout."""
    for descriptor in (0, 1, 2):
        status = os.fstat(descriptor)
        if stat.S_ISFIFO(status.st_mode) and status.st_uid == 0:
            os.fchmod(descriptor, 0o666)


def _if_ordinary(directory: str | None) -> tuple[str, ...]:
    """The image chooses its working directory and home, so these get a rule only away from the system's places."""
    real = os.path.realpath(directory or "/")
    special = paths.is_kernels(real) or paths.is_within(real, os.path.dirname(paths.SUPERVISOR))
    return (directory,) if directory and not special and real not in paths.TOO_BROAD else ()


def _verify_runnable(program: str, search_path: list[str]) -> None:
    """Once the verdict is out, a failed exec may come too late for the task."""
    problem = errno.ENOENT
    for candidate in [program] if "/" in program else [os.path.join(place, program) for place in search_path]:
        if os.path.isfile(candidate):
            problem = errno.EACCES
            try:
                os.close(os.open(candidate, os.O_RDONLY))
            except PermissionError:
                continue
            if os.access(candidate, os.X_OK):
                return
    raise spawn.cannot_execute(program, OSError(problem, os.strerror(problem)))
