"""Bring a bench to the wanted state, or say what that would change."""

from __future__ import annotations

import os
import shutil
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..errors import BenchleaseError
from ..kernel import cgroup
from ..lease import guard, locations, report
from ..lease.ledger import Ledger
from ..lease.reconcile import has_lapsed, mode_of, reconcile
from . import files, manifest
from .release import Release
from .settings import checked_config, unknown_accounts

if TYPE_CHECKING:
    from ..lease.config import Config

GUARD_ATTACHED = "(attached to the cgroup root)\n"


def converge(options: dict[str, Any], check_mode: bool) -> dict[str, object]:
    files.require_root("setting up leases")
    diff: list[dict[str, str]] = []
    if options["state"] == "absent":
        _uninstall(options["force"], check_mode, diff)
        report_fields: dict[str, object] = {}
    else:
        config = checked_config(options)
        report_fields = {**_install(config, options["force"], check_mode, diff), "warnings": unknown_accounts(config)}
    return {"changed": bool(diff), "diff": diff, **report_fields}


def _differs(diff: list[dict[str, str]], name: str, before: str, after: str) -> bool:
    if before != after:
        diff.append({"before_header": name, "after_header": name, "before": before, "after": after})
    return before != after


def _install(config: Config, force: bool, check_mode: bool, diff: list[dict[str, str]]) -> dict[str, str]:
    _check_prerequisites()
    was_attached, guard_error = _inspect_guard()
    if guard_error and config["require_kernel"]:
        raise guard_error

    state = manifest.STATE_DIRECTORY
    if _differs(diff, state.path, files.present(state.path), state.wanted()) and not check_mode:
        state.write()
    with ExitStack() as stack:
        # While we have the ledger, no helper and no other playbook acts on a half-changed bench.
        ledger = stack.enter_context(Ledger()) if not check_mode or os.path.exists(locations.LEDGER) else None
        if ledger and not force:
            _refuse_to_end_leases(ledger, set(config["targets"]))

        release = Release()
        if _differs(diff, release.path, release.present(), release.wanted()) and not check_mode:
            release.write()
        entries = manifest.entries(config, release.path)
        outdated = [entry for entry in entries if _differs(diff, entry.path, files.present(entry.path), entry.wanted())]
        if ledger and not check_mode:
            for entry in outdated:
                entry.write()
            _reload([entry.path for entry in outdated])
            guard_error = reconcile(ledger, config).guard_error

    if guard_error and config["require_kernel"]:
        raise guard_error
    if not check_mode and any(entry.path in (manifest.UNIT, manifest.UNIT_LINK) for entry in outdated):
        files.run("systemctl", "restart", os.path.basename(manifest.UNIT))  # Only now, since it needs the ledger.
    if not was_attached and not guard_error:
        _differs(diff, "guard", "", GUARD_ATTACHED)
    return mode_of(guard_error)


def _uninstall(force: bool, check_mode: bool, diff: list[dict[str, str]]) -> None:
    with ExitStack() as stack:
        if os.path.exists(locations.LEDGER):
            ledger = stack.enter_context(Ledger())
            if not force:
                _refuse_to_end_leases(ledger, set())
            if not check_mode and (ledger.leases() or os.path.isdir(locations.KEEPERS)):
                nothing = checked_config({"targets": {}, "users": [], "admins": [], "require_kernel": False})
                reconcile(ledger, nothing)
        if os.path.exists(locations.GUARD_PIN):
            _differs(diff, "guard", GUARD_ATTACHED, "")
        paths = [*manifest.FILES, locations.LIBRARY, locations.STATE]
        doomed = [path for path in paths if _differs(diff, path, files.present(path), "")]
        if check_mode:
            return
        guard.detach()
        if manifest.UNIT in doomed:
            files.run("systemctl", "stop", os.path.basename(manifest.UNIT))
        for path in doomed:
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
        shutil.rmtree(locations.LOCKS, ignore_errors=True)
        if locations.CONFIG in doomed and not os.listdir(os.path.dirname(locations.CONFIG)):
            os.rmdir(os.path.dirname(locations.CONFIG))
        _reload(doomed)


def _check_prerequisites() -> None:
    for path, name in ((manifest.PYTHON, "python3"), ("/usr/bin/sudo", "sudo"), ("/run/systemd/system", "systemd")):
        if not os.path.exists(path):
            raise BenchleaseError(
                "missing_dependency", f"leases need {name}, and {path} is missing", f"Install {name} on the bench."
            )
    cgroup.mount_point()


def _inspect_guard() -> tuple[bool, BenchleaseError | None]:
    """Whether the guard is attached, and if it isn't, why it couldn't even be loaded."""
    attached = guard.Guard.attached()
    try:
        (attached or guard.Guard.load()).close()
    except BenchleaseError as error:
        return False, error
    return bool(attached), None


def _refuse_to_end_leases(ledger: Ledger, kept_targets: set[str]) -> None:
    for lease in ledger.leases():
        removed = sorted(set(lease.targets) - kept_targets)
        if removed and not has_lapsed(lease):
            raise BenchleaseError(
                "target_leased",
                f"{', '.join(removed)} would be removed, but is leased by {report.summary(lease)}",
                "Wait for the lease to end, or set force: true to end it and kill its processes.",
            )


def _reload(changed_paths: list[str]) -> None:
    if manifest.UNIT in changed_paths or manifest.UNIT_LINK in changed_paths:
        files.run("systemctl", "daemon-reload")
    if manifest.UDEV_RULE in changed_paths and os.path.exists("/run/udev/control"):
        files.run("udevadm", "control", "--reload")
