"""Bring a bench to the wanted state, or say what that would change."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..errors import BenchleaseError
from ..kernel import cgroup
from ..lease import enforcement, gpus, guard, locations, report, terms
from ..lease.ledger import Ledger
from ..lease.locations import SYSTEM
from ..lease.reconcile import reconcile
from . import files, manifest, values
from .release import Release
from .settings import checked_config, force_in, state_in, unknown_accounts

if TYPE_CHECKING:
    from ..lease.config import Config
    from ..lease.state import Mode

Diff = list[dict[str, str]]
OLDEST_PYTHON_MINOR = 9
GUARD_ATTACHED = "(attached)\n"


def converge(options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    """`options` are those of the module `lease_confine_setup`, unchecked."""
    force = force_in(options)
    if state_in(options) != "absent":
        return install(checked_config(options, SYSTEM), force, check_mode)
    files.require_root("removing leases")
    diff: Diff = []
    _uninstall(force, check_mode, diff)
    return {"changed": bool(diff), "diff": diff}


def install(config: Config, force: bool, check_mode: bool) -> dict[str, Any]:
    files.require_root("setting up leases")
    diff: Diff = []
    mode = _install(config, force, check_mode, diff)
    return {"changed": bool(diff), "diff": diff, **mode.fields, "warnings": unknown_accounts(config)}


def install_for_user(options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    places = locations.in_use()
    if not places.is_own:
        hint = "Ask an admin to add you to lease_confine_users. A ledger of your own wouldn't know the others' leases."
        raise BenchleaseError("not_allowed", "this bench has leases set up for everyone", hint)
    if (state := state_in(options)) != "present":
        raise values.invalid("state", f"{state} is only for a bench that root has set up", "Leave it out with --user.")
    config, force = checked_config(options, places), force_in(options)
    _check_gpus(config)
    diff: Diff = []
    file = manifest.config_file(places.config, config)._replace(owner=(os.getuid(), os.getgid()))
    if _differs(diff, file.path, files.present(file.path), file.wanted()) and not check_mode:
        os.makedirs(places.state, 0o700, exist_ok=True)
        with Ledger(places) as ledger:
            if not force:
                _refuse_to_disturb_leases(ledger, config)
            file.write()
            reconcile(ledger, config)
    return {"changed": bool(diff), "diff": diff, **enforcement.NOT_INSTALLED.fields, "warnings": []}


def _differs(diff: Diff, name: str, before: str, after: str) -> bool:
    if before != after:
        diff.append({"before_header": name, "after_header": name, "before": before, "after": after})
    return before != after


def _install(config: Config, force: bool, check_mode: bool, diff: Diff) -> Mode:
    _check_prerequisites()
    _check_gpus(config)
    was_attached, mode = _inspect_guard(config)
    _refuse_if_required(mode, config)

    state = manifest.STATE_DIRECTORY
    if _differs(diff, state.path, files.present(state.path), state.wanted()) and not check_mode:
        state.write()
    with ExitStack() as stack:
        # While we have the ledger, no helper and no other playbook acts on a half-changed bench.
        ledger = stack.enter_context(Ledger(SYSTEM)) if not check_mode or os.path.exists(SYSTEM.ledger) else None
        if ledger and not force:
            _refuse_to_disturb_leases(ledger, config)

        touched = _converge_files(config, check_mode, diff)
        if ledger and not check_mode:
            mode = reconcile(ledger, config).mode

    _refuse_if_required(mode, config)
    if touched and not check_mode:
        if manifest.UNIT in touched or manifest.UNIT_LINK in touched:
            files.run("systemctl", "start", os.path.basename(manifest.UNIT))  # Only now, since it needs the ledger.
        files.remove(manifest.UNFINISHED.path)
    _differs(diff, "guard", GUARD_ATTACHED * was_attached, GUARD_ATTACHED * bool(mode.variant))
    return mode


def _converge_files(config: Config, check_mode: bool, diff: Diff) -> list[str]:
    """Returns the paths that it changes, or that a run which was cut short may have."""
    release = Release()
    was_cut_short = bool(_to_remove(diff, [manifest.UNFINISHED.path]))
    has_code_to_write = _differs(diff, release.path, release.present(), release.wanted()) or was_cut_short
    entries = manifest.entries(config, release.path)
    outdated = [entry for entry in entries if _differs(diff, entry.path, files.present(entry.path), entry.wanted())]
    unwanted = _to_remove(diff, sorted(set(manifest.removable()) - {entry.path for entry in entries}))
    touched = [*(entry.path for entry in (entries if was_cut_short else outdated)), *unwanted]
    touched += [release.path] * has_code_to_write
    if touched and not check_mode:
        manifest.UNFINISHED.write()
        if has_code_to_write:
            release.write()
        for entry in outdated:
            entry.write()
        _remove(unwanted)
        _reload(touched)
    return touched


def _refuse_if_required(mode: Mode, config: Config) -> None:
    if mode.error and config["require_kernel"]:
        raise mode.error


def _to_remove(diff: Diff, paths: list[str]) -> list[str]:
    return [path for path in paths if _differs(diff, path, files.present(path), "")]


def _remove(paths: list[str]) -> None:
    for path in paths:
        (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
        if path == SYSTEM.config or path.endswith(os.path.basename(manifest.EXEMPTION)):
            files.remove_if_empty(os.path.dirname(path))


def _uninstall(force: bool, check_mode: bool, diff: Diff) -> None:
    with ExitStack() as stack:
        if os.path.exists(SYSTEM.ledger):
            ledger, nothing = stack.enter_context(Ledger(SYSTEM)), checked_config({})
            if not force:
                _refuse_to_disturb_leases(ledger, nothing)
            if not check_mode and (ledger.leases() or os.path.isdir(SYSTEM.keepers)):
                reconcile(ledger, nothing)
        if os.path.exists(locations.GUARD_PIN):
            _differs(diff, "guard", GUARD_ATTACHED, "")
        doomed = _to_remove(
            diff, [*manifest.removable(), *manifest.FILES, locations.CDI_SPEC, locations.LIBRARY, SYSTEM.state]
        )
        if check_mode:
            return
        guard.detach()
        if manifest.UNIT in doomed:
            files.run("systemctl", "stop", os.path.basename(manifest.UNIT))
        _remove(list(filter(os.path.lexists, doomed)))
        if doomed:  # Or else the locks are those of users with ledgers of their own.
            shutil.rmtree(locations.LOCKS, ignore_errors=True)
        _reload(doomed)


def _check_prerequisites() -> None:
    for path, name in ((manifest.PYTHON, "python3"), (locations.SUDO, "sudo"), ("/run/systemd/system", "systemd")):
        if not os.path.exists(path):
            raise BenchleaseError(
                "missing_dependency", f"leases need {name}, and {path} is missing", f"Install {name} on the bench."
            )
    if (minor := re.search(r"3\.(\d+)$", os.path.realpath(manifest.PYTHON))) and int(minor[1]) < OLDEST_PYTHON_MINOR:
        message = f"leases need Python 3.{OLDEST_PYTHON_MINOR} as {manifest.PYTHON}, which is 3.{minor[1]}"
        raise BenchleaseError("missing_dependency", message, "Upgrade the bench's distribution.")


def _check_gpus(config: Config) -> None:
    for found in gpus.resolve(gpus.ids_in(config)).values():
        if found["error"]:
            raise BenchleaseError(**found["error"])


def _inspect_guard(config: Config) -> tuple[bool, Mode]:
    """Whether the guard is attached, and the mode that can be expected."""
    if config["is_detached"]:
        return os.path.exists(locations.GUARD_PIN), enforcement.DETACHED
    try:
        cgroup.mount_point()
        attached = guard.Guard.attached(config)
        candidate = attached or guard.Guard.load(config)
    except BenchleaseError as error:
        return False, enforcement.failed(error)
    candidate.close()
    return bool(attached), enforcement.attached(config, candidate.variant)


def _refuse_to_disturb_leases(ledger: Ledger, config: Config) -> None:
    for lease in ledger.leases():
        terms.follow_clock(ledger, lease)
        if lease.wants or lease.ending or terms.has_run_out(lease):
            continue
        if lapse := terms.lapse(lease, config):
            problem, remedy = f"would end ({lapse[1]})", "end it and kill its processes"
        elif config["is_detached"] and os.path.exists(locations.GUARD_PIN):
            problem, remedy = "would lose the guard", "leave it advisory"
        else:
            continue
        raise BenchleaseError(
            "target_leased",
            f"the lease on {', '.join(lease.targets)} {problem}, and is held by {report.summary(lease)}",
            f"Wait for the lease to end, or set force: true to {remedy}.",
        )


def _reload(changed_paths: list[str]) -> None:
    if any(path.startswith("/etc/systemd/") for path in changed_paths):
        files.run("systemctl", "daemon-reload")
    if manifest.UDEV_RULE in changed_paths and os.path.exists("/run/udev/control"):
        files.run("udevadm", "control", "--reload")
