"""Checks that the container is what the driver asked the daemon for."""

from __future__ import annotations

import errno
import os
import stat

from ...cdi import paths
from ...errors import BenchleaseError
from ...kernel import libc, procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...cdi.requirements import Need, Requirements

MOUNTINFO = "/proc/self/mountinfo"
MOUNTS_IN_DEV = ("/dev/pts/", "/dev/shm/")  # The bind of the host's /dev leaves these out.


def displaced(directory: str) -> BenchleaseError:
    return BenchleaseError(
        "unsafe_path",
        f"{directory} isn't what the supervisor asked for: there is a link on the way, or another mount over it",
        f"Use an image with nothing at {os.path.dirname(paths.SUPERVISOR)}, and no link at /run or a mount's target.",
    )


class Mounts:
    """The daemon follows links to a mount's target, so an image or a workload can have one land anywhere."""

    def __init__(self) -> None:
        # The kernel's own has content and no size.
        is_genuine = os.path.isfile(MOUNTINFO) and not os.path.getsize(MOUNTINFO)
        self._table = [mount[:2] for mount in procfs.mounts()] if is_genuine else []
        if [point for _, point in self._within("/proc")].count("/proc") != 1 or self._within(f"/proc/{os.getpid()}"):
            raise displaced("/proc")

    def points(self) -> list[str]:
        return [point for _, point in self._table]

    def _within(self, directory: str) -> list[tuple[int, str]]:
        likely = [mount for mount in self._table if mount[1].startswith(directory)]  # There may be thousands.
        return [mount for mount in likely if paths.is_within(mount[1], directory)]

    def verify_own(self, directory: str) -> None:
        """It is at its very path, and nothing is mounted over or in it, but for the host's that it reads."""
        inside = [
            (mount_id, point)
            for mount_id, point in self._within(directory)
            if point == directory or not (point == paths.HOST_DEV or os.path.dirname(point) == paths.SPECS)
        ]
        if os.path.realpath(directory) != directory or inside != [(_mount_id(directory), directory)]:
            raise displaced(directory)

    def verify_injected(self, needs: Requirements, tasks_mounts: list[tuple[str, str, str]]) -> None:
        located = [(need, os.path.realpath(need.path)) for need in needs.nodes_and_mounts()] if tasks_mounts else []
        for path, _, option in tasks_mounts:
            self._refuse_to_hide(located, path, option)
        points = {point for _, point in self._table}
        missing = [n for n in needs.mounts.values() if n.path not in points and os.path.realpath(n.path) not in points]
        missing += [need for need in needs.nodes.values() if not _is_injected(need)]
        if missing:
            raise BenchleaseError(
                "spec_mismatch",
                f"{missing[0].place} has {missing[0].path}, but the daemon didn't put that into the container",
                "The daemon used another spec. It may be too old for this one's cdiVersion; see its log.",
            )

    def _refuse_to_hide(self, located: list[tuple[Need, str]], path: str, option: str) -> None:
        """Without a word, the daemon drops one of two mounts at a path, and may mount a directory over the spec's."""
        ours, real_path = _mount_id(path), os.path.realpath(path)
        for need, location in located:
            if paths.is_within(location, real_path) and _mount_id(need.path) in (ours, None):
                raise BenchleaseError(
                    "policy_conflict",
                    f"{option} has {path}, which would hide {need.path} of {need.place}",
                    "Mount yours beside it, or somewhere else.",
                )


def refuse_stale(needs: Requirements, mounts: Mounts) -> list[str]:
    """Compare the device numbers that the specs state with the host's. Returns a warning if some are out of sight."""
    numbered, unseen = [need for need in needs.nodes.values() if need.numbers], []
    if numbered:
        mounts.verify_own(paths.HOST_DEV)
    for need in numbered:
        try:
            if reason := need.staleness(_on_host(need.host_path)):
                raise _stale(need, reason)
        except PermissionError as error:
            unseen.append(f"{need.host_path} ({error.strerror})")
    return [f"the specs' device numbers weren't compared with the host's for {', '.join(unseen)}"] if unseen else []


def _on_host(path: str) -> str:
    """Where the supervisor sees this path of the host's."""
    if path.startswith("/dev/") and not path.startswith(MOUNTS_IN_DEV):
        real_path = os.path.realpath(paths.HOST_DEV + path.removeprefix("/dev"))
        if paths.is_within(real_path, paths.HOST_DEV):
            return real_path
    raise PermissionError(errno.EACCES, "it isn't on the file system of /dev")


def _stale(need: Need, reason: str) -> BenchleaseError:
    from ...cdi.registry import how_to_generate

    return BenchleaseError(
        "stale_spec",
        f"{need.place} is stale, perhaps from an older driver or boot ({need.host_path}: {reason})",
        f"Generate it again {how_to_generate(need.place.file)}",
    )


def denial(path: str, mode: int) -> int:
    """The errno that an open would get, or 0. The guard answers access(2) too, and that sets no device off."""
    try:
        return libc.call("access", os.fsencode(path), mode)
    except OSError as error:
        return error.errno or 0


def refuse_closed_devices(needs: Requirements) -> list[str]:
    """Those that a lease closes. Returns a warning for each that the workload's user can't open for another cause."""
    warnings = []
    for need in needs.nodes.values():
        cause = denial(need.path, os.R_OK * ("r" in need.access) | os.W_OK * ("w" in need.access))
        if cause == errno.EPERM:
            number = os.stat(need.path).st_rdev
            raise BenchleaseError(
                "busy",
                f"{need.path} (device {os.major(number)}:{os.minor(number)}) is closed to this sandbox",
                "Wait for the lease on it to end, or give the task a `lease`. On its host, see: benchlease why",
            )
        if cause:
            warnings.append(f"uid {os.getuid()} can't open {need.path} of {need.place.file}: {os.strerror(cause)}")
    return warnings


def refuse_start_hooks(needs: Requirements) -> None:
    for entry in needs.ignored:
        hooks: Any = entry["value"] if entry["field"] == "hooks" else ()
        for hook in (hook for hook in hooks if hook["hookName"] == "startContainer"):
            raise BenchleaseError(
                "unsafe_hook",
                f"{entry['file']} has a startContainer hook, which runs the image's {hook['path']} unconfined, as root",
                "Make it a createContainer hook, which runs a program of the host, or take it out of the spec.",
            )


def _mount_id(path: str) -> int | None:
    if not os.path.exists(path):
        return None
    descriptor = os.open(path, os.O_PATH)
    try:
        return procfs.mount_id(descriptor)
    finally:
        os.close(descriptor)


def _is_injected(node: Need) -> bool:
    if not os.path.exists(node.path):
        return False
    is_node = stat.S_IFMT(os.stat(node.path).st_mode) in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO)
    return is_node and not (node.numbers and node.staleness(node.path))
