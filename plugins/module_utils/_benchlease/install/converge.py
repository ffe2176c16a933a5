"""Bring a bench to the wanted state, or say what that would change."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from ..client.connection import Connection
from ..config import locations, values
from ..config.locations import SYSTEM
from ..config.settings import checked_config, force_in, state_in, unknown_accounts
from ..errors import BenchleaseError
from ..guard import enforcement, links
from ..hardware import gpus
from ..kernel import cgroup
from ..protocol import requests
from ..rules.bench import WITHOUT_ROOT, Mode
from . import files, leases, manifest, service
from .release import Release

if TYPE_CHECKING:
    from ..config.stored import Config
    from ..protocol import replies

Diff = list[dict[str, str]]
OLDEST_PYTHON_MINOR = 9
KEEPER_LISTENS = "(listens)\n"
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
    return {"changed": bool(diff), "diff": diff, **mode, "warnings": unknown_accounts(config)}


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
        if not force:
            leases.refuse_to_disturb(places, config)
        file.write()
        if os.path.exists(places.socket):
            _reconcile()
    return {"changed": bool(diff), "diff": diff, **WITHOUT_ROOT.report(), "warnings": []}


def _differs(diff: Diff, name: str, before: str, after: str) -> bool:
    if before != after:
        diff.append({"before_header": name, "after_header": name, "before": before, "after": after})
    return before != after


def _reconcile() -> replies.Mode:
    with closing(Connection()) as keeper:
        return keeper.ask(requests.Reconcile())


@contextmanager
def _one_at_a_time(check_mode: bool) -> Iterator[None]:
    """No other playbook acts on a half-changed bench."""
    if check_mode or not os.path.isdir(SYSTEM.state):
        yield
        return
    with open(f"{SYSTEM.state}/install.lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(config: Config, force: bool, check_mode: bool, diff: Diff) -> replies.Mode:
    _check_prerequisites()
    _check_gpus(config)
    was_attached, expected = _inspect_guard(config)
    if expected.error and config["require_kernel"]:
        raise expected.error

    state, mode = manifest.STATE_DIRECTORY, expected.report()
    if _differs(diff, state.path, files.present(state.path), state.wanted()) and not check_mode:
        state.write()
    with _one_at_a_time(check_mode):
        _converge_files(config, force, check_mode, diff)
        if not check_mode:
            mode = _reconcile()
            files.remove(manifest.UNFINISHED.path)
    _differs(diff, "guard", GUARD_ATTACHED * was_attached, GUARD_ATTACHED * bool(mode["guard"]))
    return mode


def _converge_files(config: Config, force: bool, check_mode: bool, diff: Diff) -> None:
    """Write what differs, and have systemd and udev take it up. After a run that was cut short, they take up all."""
    if not force:
        leases.refuse_to_disturb(SYSTEM, config)
    release = Release()
    was_cut_short = bool(_to_remove(diff, [manifest.UNFINISHED.path]))
    has_code_to_write = _differs(diff, release.path, release.present(), release.wanted()) or was_cut_short
    entries = manifest.entries(config, release.path)
    outdated = [entry for entry in entries if _differs(diff, entry.path, files.present(entry.path), entry.wanted())]
    unwanted = _to_remove(diff, sorted(set(manifest.removable()) - {entry.path for entry in entries}))
    is_stopped = _differs(diff, "keeper", KEEPER_LISTENS * service.is_listening(), KEEPER_LISTENS)
    if check_mode or not (has_code_to_write or outdated or unwanted or is_stopped):
        return

    manifest.UNFINISHED.write()
    if has_code_to_write:
        release.write()
    split = [entry.path for entry in entries].index(manifest.UDEV_RULE)
    for part, is_first in ((entries[:split], True), (entries[split:], False)):
        for entry in filter(outdated.__contains__, part):
            if entry.path == SYSTEM.config and not force:
                leases.refuse_to_disturb(SYSTEM, config)  # Again, since the code took a while.
            entry.write()
        touched = [entry.path for entry in part if was_cut_short or entry in outdated]
        if not is_first:
            _remove(unwanted)
            service.reload([*touched, *unwanted])
        elif has_code_to_write or is_stopped or {locations.KEEPER, manifest.UNIT, manifest.SOCKET_UNIT} & set(touched):
            service.restart(touched)
    service.end_keepers_of_single_leases()


def _to_remove(diff: Diff, paths: list[str]) -> list[str]:
    return [path for path in paths if _differs(diff, path, files.present(path), "")]


def _remove(paths: list[str]) -> None:
    for path in paths:
        (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
        if path == SYSTEM.config or path.endswith(os.path.basename(manifest.EXEMPTION)):
            files.remove_if_empty(os.path.dirname(path))


def _uninstall(force: bool, check_mode: bool, diff: Diff) -> None:
    with _one_at_a_time(check_mode):
        nothing = checked_config({})
        if not force:
            leases.refuse_to_disturb(SYSTEM, nothing)
        if not check_mode:
            leases.end_all(nothing)
        if os.path.exists(locations.GUARD_PIN):
            _differs(diff, "guard", GUARD_ATTACHED, "")
        doomed = _to_remove(
            diff, [*manifest.removable(), *manifest.FILES, locations.CDI_SPEC, locations.LIBRARY, SYSTEM.state]
        )
        if check_mode:
            return
        if manifest.UNIT in doomed:
            service.stop()
        links.detach()
        _remove(list(filter(os.path.lexists, doomed)))
        if doomed:  # Or else the locks are those of users with ledgers of their own.
            shutil.rmtree(locations.LOCKS, ignore_errors=True)
        service.reload(doomed)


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
        if found.error:
            raise found.error


def _inspect_guard(config: Config) -> tuple[bool, Mode]:
    """Whether the guard is attached, and the mode that can be expected."""
    if config["is_detached"]:
        return os.path.exists(locations.GUARD_PIN), enforcement.DETACHED
    try:
        cgroup.mount_point()
        attached = links.Guard.attached(config)
        candidate = attached or links.Guard.load(config)
    except BenchleaseError as error:
        return False, enforcement.failed(error)
    candidate.close()
    return bool(attached), enforcement.attached(config, candidate.variant)
