"""Paths inside a container, and which of them no rule may name."""

from __future__ import annotations

import os

from ..errors import BenchleaseError

DEFAULT_SPEC_DIRS = ["/etc/cdi", "/var/run/cdi"]
SUPERVISOR = "/run/benchlease/supervisor"
SPECS = f"{SUPERVISOR}/cdi-specs"
HOST_DEV = f"{SUPERVISOR}/host-dev"
TOO_BROAD = frozenset({"/", "/dev", "/proc", "/sys", "/run", "/usr", "/var/run"})
KERNEL_TREES = ("/dev", "/proc", "/sys")


def is_within(path: str, directory: str) -> bool:
    return path.startswith(directory) and (directory == "/" or path[len(directory) :][:1] in ("", "/"))


def is_kernels(path: str) -> bool:
    return any(is_within(path, tree) for tree in KERNEL_TREES)


def unsafe(path: str, origin: object, problem: str) -> BenchleaseError:
    hint = "Name the exact file, node or directory that is needed, by its full path."
    return BenchleaseError("unsafe_path", f"{origin}: {path!r} {problem}", hint)


def normal(path: str, origin: object) -> str:
    """The one spelling of an absolute path."""
    if not path.startswith("/") or "/../" in f"{path}/":
        raise unsafe(path, origin, "must be absolute, with no ..")
    if not path.isprintable():
        raise unsafe(path, origin, "has an unprintable character")
    is_normal = "//" not in path and "/." not in path and not path.endswith("/")
    return path if is_normal else os.path.normpath("/" + path.lstrip("/"))


def refuse_too_broad(path: str, origin: object) -> None:
    if path in TOO_BROAD:
        raise unsafe(path, origin, "would grant far more than one device needs")


def refuse_exposure(path: str, origin: object, private: str = SUPERVISOR) -> None:
    if is_within(private, path) or is_within(path, private):
        raise BenchleaseError(
            "policy_conflict",
            f"{origin}: {path} would expose the supervisor's files in {private}",
            "Name a narrower path.",
        )


def with_parents(path: str) -> list[str]:
    """The path, then each directory above it, up to /."""
    found = [path]
    while (parent := os.path.dirname(found[-1])) != found[-1]:
        found.append(parent)
    return found
