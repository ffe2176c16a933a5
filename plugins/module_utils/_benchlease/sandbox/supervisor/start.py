"""The container's first process: confines itself, then starts the workload. On any doubt it exits instead."""

from __future__ import annotations

import os
import sys

from ...cdi import paths
from ...cdi.context import Context
from ...cdi.policy import Policy
from ...cdi.requirements import Requirements
from ...errors import BenchleaseError
from ...kernel import landlock, procfs
from ..plan import CONTEXT, IMAGE_RULES, PLAN, SEAL_VARIABLE, VERDICT, sealed, unsealed
from ..rules import Rule, rules_for
from . import grants, init, inspection, locating, planted_nodes, workload
from .identity import Identity, device_groups
from .image_rules import ImageRules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..plan import Inquiry, Plan


class SealedFile:
    """Opened while this process is root, closed on exec, and out of the workload's reach by name."""

    def __init__(self, path: str, seal: str, flags: int = 0) -> None:
        self._seal = seal
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)

    def read(self) -> Any:
        return unsealed(os.pread(self.descriptor, os.fstat(self.descriptor).st_size, 0), self._seal)

    def write(self, **fields: object) -> None:
        os.ftruncate(self.descriptor, 0)
        os.pwrite(self.descriptor, sealed(fields, self._seal), 0)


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
        verdict = SealedFile(VERDICT, seal, os.O_TRUNC)
        mounts.verify_own(plan["runtime"])
        _supervise(plan, mounts, sys.argv[1:], verdict, SealedFile(IMAGE_RULES, seal))
    except Exception as failure:
        error = BenchleaseError.of(failure)
        if verdict:
            verdict.write(error=error.as_dict())
        return workload.refuse(error)
    return 0


def _supervise(
    plan: Plan, mounts: inspection.Mounts, command: list[str], verdict: SealedFile, kept: SealedFile
) -> None:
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
    if plan["inquiry"] is not None:
        _answer(plan, plan["inquiry"], needs, command, verdict)
        return
    if needs:
        mounts.verify_injected(needs, plan["mounts"])

    identity = Identity(plan["user"], plan["is_tasks_user"], plan["groups"])
    home, groups = identity.own_home(), device_groups(needs) if needs else {}
    account = identity.uid, identity.gid, sorted({*identity.groups, *groups})
    workload.take_account(*account)
    if needs:
        warnings += inspection.refuse_closed_devices(needs)

    confinement = grants.Confinement(rules_for(plan, policy, needs), plan["runtime"], policy.optional)
    environment = _environment(plan, identity.name, home, confinement.stand_in_for_tmp())
    # Only the first start sees the image as it was built. Later ones would follow what the workload has written.
    if not (earlier := kept.read()):
        found = ImageRules(plan, confinement.grants, mounts.points())
        if plan["policy"]["baseline"]:
            found.add_named(command, environment, home)
        if plan["policy"]["read_image"]:
            found.add_everything()
        kept.write(**(earlier := {"rules": list(map(vars, found.rules))}))
    confinement.add_images([Rule(**rule) for rule in earlier["rules"]])
    granted = confinement.granted()
    planted_nodes.refuse(confinement.grants)
    if plan["has_init"]:
        init.hide_secrets()
    confinement.ruleset.enforce()
    locating.verify_runnable(command[0], environment)
    verdict.write(
        rules=granted,
        additional_gids=sorted(groups),
        device_groups=[{"gid": gid, "origin": groups[gid]} for gid in sorted(groups)],
        landlock_abi=abi,
        landlock_features=confinement.ruleset.features(),
        warnings=warnings + confinement.warnings,
        process={"account": account, "directory": os.getcwd(), "environment": environment},
    )
    if plan["has_init"]:
        init.fork_workload([verdict.descriptor, kept.descriptor])
    workload.become(command, environment)


def _answer(plan: Plan, inquiry: Inquiry, needs: Requirements | None, command: list[str], verdict: SealedFile) -> None:
    places = {}
    if inquiry:
        # As root, who can also look into /root.
        modules = {name: locating.find_module(name, command, plan["environment"]) for name in inquiry["modules"]}
        identity = Identity(plan["user"], plan["is_tasks_user"], plan["groups"])
        workload.take_account(identity.uid, identity.gid, sorted(identity.groups))
        asked = {**modules, **{path: path for path in inquiry["paths"]}}
        places = {key: locating.examine(path) for key, path in asked.items() if path}
    verdict.write(specs={spec.file: spec.version for spec in needs.specs} if needs else {}, places=places)


def _resolve(policy: Policy, mounts: inspection.Mounts) -> Requirements:
    from ...cdi.registry import Registry  # A sandbox without devices needn't wait for yaml.

    context = Context.load(CONTEXT)
    for directory in context.spec_dirs:
        mounts.verify_own(directory["path"])
    needs = Requirements(Registry(context.spec_dirs, on_host=False), context.selected_devices, policy)
    inspection.refuse_start_hooks(needs)
    return needs


def _environment(plan: Plan, user: str, home: str | None, scratch: str | None) -> dict[str, str]:
    """The image's and the task's variables, which were kept from this process, under those of the daemon and CDI."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("HOME", "LC_ALL", SEAL_VARIABLE)}
    defaults = {"USER": user, "LOGNAME": user, "HOME": home or scratch or "/tmp"}
    return {**defaults, **({"TMPDIR": scratch} if scratch else {}), **plan["environment"], **inherited}
