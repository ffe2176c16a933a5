"""The grammar of a device ID: vendor/class=name."""

from __future__ import annotations

import re

from ..errors import BenchleaseError

_WORD = r"[A-Za-z](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?"
KIND = re.compile(f"{_WORD}/{_WORD}")
NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_.:-]*[A-Za-z0-9])?")
TARGET_KIND = "benchlease.local/target"  # Of the spec that a bench keeps for its own targets.


def checked_ids(device_ids: list[str]) -> list[str]:
    """Sorted, once each."""
    for device_id in device_ids:
        kind, _, name = device_id.strip().partition("=")
        if not (KIND.fullmatch(kind) and NAME.fullmatch(name)):
            raise BenchleaseError(
                "invalid_device_id",
                f"{device_id!r} isn't a CDI device ID",
                "Write it as vendor/class=name. cdi_resolve lists this host's IDs in `available`.",
            )
    return sorted({device_id.strip() for device_id in device_ids})
