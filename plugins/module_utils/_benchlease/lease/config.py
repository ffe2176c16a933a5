"""The stored bench configuration, which `lease_confine_setup` validates and writes."""

from __future__ import annotations

import json

from ..errors import BenchleaseError
from ..kernel import procfs
from . import locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Target(TypedDict):
        tags: list[str]
        usb: list[dict[str, str]]
        devices: list[str]
        holds: list[str]

    class Config(TypedDict):
        version: int
        users: list[str]
        admins: list[str]
        require_kernel: bool
        targets: dict[str, Target]


VERSION = 1


def load() -> Config:
    hint = "Run the role benchlease.confine.lease_confine on this bench."
    try:
        config: Config = json.loads(procfs.read(locations.CONFIG))
        version = config["version"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BenchleaseError("invalid_config", f"{locations.CONFIG} can't be read: {error}", hint) from None
    if version != VERSION:
        raise BenchleaseError("invalid_config", f"{locations.CONFIG} has the unknown version {version!r}", hint)
    return config
