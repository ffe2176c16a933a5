"""The stored bench configuration, which `lease_confine_setup` validates and writes."""

from __future__ import annotations

import json

from ..errors import BenchleaseError
from ..kernel import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TypedDict

    from .locations import Places

    class Target(TypedDict):
        tags: list[str]
        usb: list[dict[str, str]]
        devices: list[str]
        holds: list[str]
        cdi: list[str]
        ports: list[int]
        users: list[str]  # Empty for all of the bench's.
        require_lease: bool
        grace: int | None  # None for the bench's.
        private_ports: list[int] | None  # None for the debuggers', if it has usb or devices.
        before_lease: list[str]  # A program and its arguments, or nothing.
        after_lease: list[str]
        hook_timeout: int
        env: dict[str, str]
        max_duration: int | None  # None for the bench's.
        idle_limit: int | None

    class Config(TypedDict):
        version: int
        users: list[str]
        admins: list[str]
        require_kernel: bool
        is_detached: bool
        attach_cgroup: str
        exempt_units: list[str]
        exempt_containers: list[str]
        exempt_programs: list[str]
        admittable_units: list[str]
        max_targets: dict[str, int]  # By tag, as `comparable` has it.
        max_duration: int | None
        grace: int
        targets: dict[str, Target]


VERSION = 6
DEFAULT_HOOK_TIMEOUT = 120
DEFAULT_GRACE = 10
# By version: what the next one added to the bench and to each target.
ADDED_AFTER: dict[int, tuple[dict[str, object], dict[str, object]]] = {
    1: (
        {"is_detached": False, "attach_cgroup": "/", "exempt_units": [], "max_duration": None},
        {"users": [], "require_lease": False},
    ),
    2: ({"admittable_units": []}, {"cdi": [], "ports": []}),
    3: ({"grace": DEFAULT_GRACE}, {"grace": None}),
    4: (
        {},
        {"private_ports": None, "before_lease": [], "after_lease": [], "hook_timeout": DEFAULT_HOOK_TIMEOUT, "env": {}},
    ),
    5: (
        {"exempt_containers": [], "exempt_programs": [], "max_targets": {}},
        {"max_duration": None, "idle_limit": None},
    ),
}
SET_UP = (
    "Run the role benchlease.confine.lease_confine on this bench, or: sudo benchlease confine install --config FILE"
)
NO_HELPER = BenchleaseError("not_installed", "this bench has no root helper", SET_UP)


def load(places: Places) -> Config:
    try:
        stored = json.loads(procfs.read(places.config))
        while stored["version"] in ADDED_AFTER:
            of_bench, of_target = ADDED_AFTER[stored["version"]]
            stored.update(of_bench, version=stored["version"] + 1)
            for target in stored["targets"].values():
                target.update(of_target)
    except (OSError, ValueError, LookupError, TypeError) as error:
        if isinstance(error, FileNotFoundError) and places.is_own:
            hint = f"{SET_UP}. Without root, for advisory leases: benchlease confine install --user --config FILE"
            raise BenchleaseError("not_installed", "this bench has no leases set up", hint) from None
        raise BenchleaseError("invalid_config", f"{places.config} can't be read: {error}", SET_UP) from None
    if stored["version"] != VERSION:
        raise BenchleaseError(
            "invalid_config", f"{places.config} has the unknown version {stored['version']!r}", SET_UP
        )
    config: Config = stored
    return config


def if_any(places: Places) -> Config | None:
    """Anyone can read it. None on a bench that isn't set up."""
    try:
        return load(places)
    except BenchleaseError:
        return None


def targets_in(places: Places) -> dict[str, Target]:
    return stored["targets"] if (stored := if_any(places)) else {}


def configured(config: Config, targets: Iterable[str]) -> list[str]:
    """The configured names, however they were capitalised, once each."""
    known = {name.lower(): name for name in config["targets"]}
    for name in targets:
        if name.lower() not in known:
            raise BenchleaseError(
                "unknown_target",
                f"this bench has no target named {name}",
                f"Its targets are: {', '.join(known.values()) or 'none'}.",
            )
    return sorted({known[name.lower()] for name in targets})
