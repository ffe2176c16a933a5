"""Paths inside a container, and which of them no rule may name."""

from __future__ import annotations

from ..errors import BenchleaseError

SUPERVISOR = "/run/benchlease/supervisor"
TOO_BROAD = frozenset({"/", "/dev", "/proc", "/sys", "/run", "/usr", "/var/run"})
KERNEL_TREES = ("/dev", "/proc", "/sys")


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(directory.rstrip("/") + "/")


def is_kernels(path: str) -> bool:
    return any(is_within(path, tree) for tree in KERNEL_TREES)


def unsafe(path: str, origin: str, problem: str) -> BenchleaseError:
    hint = "Name the exact file, node or directory that is needed, by its full path."
    return BenchleaseError("unsafe_path", f"{origin}: {path!r} {problem}", hint)


def normal(path: str, origin: str) -> str:
    """The one spelling of an absolute path."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not path.startswith("/") or ".." in parts or "\0" in path:
        raise unsafe(path, origin, "must be absolute, with no ..")
    return "/" + "/".join(parts)


def refuse_too_broad(path: str, origin: str) -> None:
    if path in TOO_BROAD:
        raise unsafe(path, origin, "would grant far more than one device needs")


def refuse_exposure(path: str, origin: str, private: str = SUPERVISOR) -> None:
    if is_within(private, path) or is_within(path, private):
        raise BenchleaseError(
            "policy_conflict",
            f"{origin}: {path} would expose the supervisor's files in {private}",
            "Name a narrower path.",
        )
