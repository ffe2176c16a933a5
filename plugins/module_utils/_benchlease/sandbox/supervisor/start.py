"""The container's first process: confines itself, then becomes the workload. On any doubt it exits instead."""

from __future__ import annotations

import os
import sys

from ...cdi import paths
from ...cdi.context import Context
from ...cdi.policy import Policy
from ...cdi.requirements import Requirements
from ...errors import BenchleaseError
from ...kernel import landlock, procfs
from ..plan import CONTEXT, PLAN, SEAL_VARIABLE, VERDICT, sealed, unsealed
from ..rules import rules_for
from . import grants, inspection, workload
from .identity import Identity, device_groups

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..plan import Plan


class Verdict:
    """Opened at once, closed on exec, and out of the workload's reach by name."""

    def __init__(self, seal: str) -> None:
        self._seal = seal
        self._file = os.open(VERDICT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)

    def announce(self, **fields: object) -> None:
        os.ftruncate(self._file, 0)
        os.pwrite(self._file, sealed(fields, self._seal), 0)


def main() -> int:
    verdict = None
    try:
        seal = os.environ[SEAL_VARIABLE]
        mounts = inspection.Mounts()
        mounts.verify_own(paths.SUPERVISOR)
        plan = unsealed(procfs.read(PLAN), seal) if os.path.isfile(PLAN) else None
        if not plan:
            raise inspection.displaced(paths.SUPERVISOR)
        os.chmod(paths.SUPERVISOR, 0o700)  # Landlock can't keep it out of a rule on /run.
        verdict = Verdict(seal)
        mounts.verify_own(plan["runtime"])
        _supervise(plan, mounts, sys.argv[1:], verdict)
    except Exception as failure:
        error = BenchleaseError.of(failure)
        if verdict:
            verdict.announce(error=error.as_dict())
        return workload.refuse(error)
    return 0


def _supervise(plan: Plan, mounts: inspection.Mounts, command: list[str], verdict: Verdict) -> None:
    abi = landlock.abi_version()
    if not abi:
        raise BenchleaseError(
            "landlock_unavailable",
            "this container can't use Landlock, so the workload wasn't started",
            "It needs Linux 5.13 or later with landlock in its lsm= list, and a seccomp profile that allows it.",
        )
    policy = Policy(plan["policy"])
    needs = _resolve(policy, mounts) if plan["has_devices"] else None
    warnings = inspection.refuse_stale(needs, mounts) if needs and plan["has_host_dev"] else []
    if plan["only_resolve"]:
        verdict.announce(specs={spec.file: spec.version for spec in needs.specs} if needs else {})
        return
    if needs:
        mounts.verify_injected(needs, plan["mounts"])

    identity = Identity(plan["user"], plan["is_tasks_user"], plan["groups"])
    home, directory = identity.own_home(), os.getcwd()
    groups = device_groups(needs) if needs else {}
    account = identity.uid, identity.gid, sorted({*identity.groups, *groups})
    workload.take_account(*account)
    if needs:
        warnings += inspection.refuse_closed_devices(needs)

    places = {"ro": _if_ordinary(directory), "rw": _if_ordinary(home)}
    confinement = grants.Confinement(rules_for(plan, policy, needs, places), plan["runtime"])
    confinement.ruleset.enforce()
    environment = _environment(plan, home, confinement.stand_in_for_tmp())
    workload.verify_runnable(command[0], environment)
    verdict.announce(
        rules=confinement.granted,
        additional_gids=sorted(groups),
        device_groups=[{"gid": gid, "origin": groups[gid]} for gid in sorted(groups)],
        landlock_abi=abi,
        landlock_features=confinement.ruleset.features(),
        warnings=warnings + confinement.warnings,
        process={"account": account, "directory": directory, "environment": environment},
    )
    workload.become(command, environment)


def _resolve(policy: Policy, mounts: inspection.Mounts) -> Requirements:
    from ...cdi.registry import Registry  # A sandbox without devices needn't wait for yaml.

    context = Context.load(CONTEXT)
    for directory in context.spec_dirs:
        mounts.verify_own(directory["path"])
    return Requirements(Registry(context.spec_dirs, on_host=False), context.selected_devices, policy)


def _environment(plan: Plan, home: str | None, scratch: str | None) -> dict[str, str]:
    """The image's and the task's variables, which were kept from this process, under those of the daemon and CDI."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("HOME", "LC_ALL", SEAL_VARIABLE)}
    defaults = {"HOME": home or scratch or "/tmp", **({"TMPDIR": scratch} if scratch else {})}
    return {**defaults, **plan["environment"], **inherited}


def _if_ordinary(directory: str | None) -> tuple[str, ...]:
    """The image chooses its working directory and home, so these get a rule only away from the system's places."""
    real = os.path.realpath(directory or "/")
    special = paths.is_kernels(real) or paths.is_within(real, os.path.dirname(paths.SUPERVISOR))
    return (directory,) if directory and not special and real not in paths.TOO_BROAD else ()
