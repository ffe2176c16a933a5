"""The cgroups that exist for leases: one for each command, and a slice for each sandbox."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from ..errors import BenchleaseError
from ..kernel import cgroup, procfs, systemd
from ..rules.bench import Bench
from ..rules.lease import Run
from ..undo import Undo

RUN_NAME = re.compile(r"benchlease-\d+-[0-9a-f]{8}")
SLICE_NAME = re.compile(r"benchlease-lease(\d+)\.slice")


def run_without_cgroup(bench: Bench, lease_id: int, runner: str, command: str) -> Run:
    return Run(0, f"benchlease-{lease_id}-{os.urandom(4).hex()}", bench.clock.boot, runner, command)


def enter(run: Run, variant: str | None, of_leases: Collection[str], abandoned: Collection[str]) -> Run:
    """Move a run's command into a new cgroup below its own, so that the user's limits and session clean-up still apply.

    The kernel takes some 10 ms over a move, to wait for an RCU grace period.
    """
    origin = cgroup.usable_directory_of(pid := procfs.pid_of(run.command))
    if not origin.isascii():  # The next keeper's locale might read it otherwise.
        message = f"the name of your cgroup isn't ASCII: {origin!a}"
        raise BenchleaseError("invalid_request", message, "Run this from another cgroup.")
    if origin in abandoned:  # The last keeper got this far with it.
        origin = os.path.dirname(origin)
    if origin in of_leases:
        cgroup.allow_children(origin, True)
    os.mkdir(directory := f"{origin}/{run.cgroup}", 0o755)
    with Undo(lambda: os.rmdir(directory)):
        if variant == "basic":  # It would take a process in a cgroup further down for a stranger.
            cgroup.allow_children(directory, False)
        run = replace(run, cgroup=directory, cgroup_id=os.stat(directory).st_ino)
        if procfs.is_alive(run.command):  # Or its pid may be someone else's by now.
            cgroup.move(pid, directory)
    return run


def leave(run: Run) -> None:
    """Move a run's command back to the cgroup that it came from. What it has started stays."""
    pid = procfs.pid_of(run.command)
    if run.cgroup_id and cgroup.directory_of(pid) == run.cgroup and procfs.is_alive(run.command):
        cgroup.move(pid, os.path.dirname(run.cgroup))


def enter_at_the_root(run: Run) -> Run:
    """For a hook. In the keeper's own cgroup, it would be killed with the keeper."""
    os.mkdir(directory := f"{cgroup.mount_point()}/{run.cgroup}", 0o755)
    with Undo(lambda: os.rmdir(directory)):
        cgroup.move(procfs.pid_of(run.command), directory)
        return replace(run, cgroup=directory, cgroup_id=os.stat(directory).st_ino)


def prepare_for_a_move() -> None:
    """A move waits those 10 ms only if there was none just before. So make one that changes nothing, ahead of it."""
    with suppress(OSError, BenchleaseError):
        cgroup.move(0, cgroup.directory_of(os.getpid()))


def is_gone(bench: Bench, run: Run) -> bool:
    return run.boot != bench.clock.boot or bool(run.cgroup_id and cgroup.id_of(run.cgroup) != run.cgroup_id)


def remove_if_over(run: Run) -> bool:
    """Returns whether a run needs no stopping: its cgroup was empty, or without one, its command has ended."""
    if run.is_slice and systemd.has_started(run.cgroup):
        return False  # systemd must forget it too.
    if run.cgroup_id:
        return remove_if_empty(run.cgroup)
    return run.is_only_a_client or not procfs.is_alive(run.command)


def of_leases(bench: Bench) -> set[str]:
    return {directory for lease in bench.holders() for directory in lease.own_cgroups()}


def find_abandoned(bench: Bench) -> set[str]:
    """Those that a keeper made for commands, and was killed before it could commit."""
    directories = cgroup.subtree(root) if (root := cgroup.find_mount_point()) else []
    return {path for path in directories if RUN_NAME.fullmatch(os.path.basename(path))} - of_leases(bench)


def remove_if_empty(directory: str) -> bool:
    """Returns whether it is gone."""
    with suppress(OSError):
        os.rmdir(directory)
    return not os.path.exists(directory)


def slice_for(engine: str, name: str) -> str:
    digest = hashlib.sha256(f"{engine} {name}".encode()).hexdigest()[:16]
    return f"{cgroup.mount_point()}/benchlease.slice/benchlease-{digest}.slice"


def _slice_of_lease(number: str) -> str:
    return f"{cgroup.mount_point()}/benchlease.slice/benchlease-lease{number}.slice"


def slice_for_containers(bench: Bench, lease_id: int) -> Run:
    """It is made ahead of systemd, so that it is in the lease from a container's first instruction."""
    os.makedirs(directory := _slice_of_lease(str(lease_id)), exist_ok=True)
    return Run(os.stat(directory).st_ino, directory, bench.clock.boot, "", "", is_slice=True)


def slices_that_systemd_has() -> set[str]:
    """The directories of leases' slices, whether or not they are still there."""
    listed = systemd.systemctl("list-units", "--plain", "--no-legend", "benchlease-lease*.slice")
    return {_slice_of_lease(number) for number in SLICE_NAME.findall(listed)}


def stray_slices(bench: Bench, more: Collection[str]) -> list[str]:
    """The empty ones of leases that are gone. systemd makes one again for a container that starts too late."""
    found = {*more, *glob.glob(_slice_of_lease("*"))}
    ids = {path: int(match[1]) for path in found if (match := SLICE_NAME.search(path))}
    return [path for path, number in ids.items() if number not in bench.leases and not cgroup.is_populated(path)]


def remove_slice(directory: str, seconds: float) -> bool:
    """Kill what runs in a slice, and have systemd forget it. False if some process outlasts the wait."""
    if not cgroup.destroy(directory, seconds):
        return False
    systemd.systemctl("stop", os.path.basename(directory))
    return True
