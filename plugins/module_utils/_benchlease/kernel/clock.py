"""The wall clock beside the one that nobody can set."""

from __future__ import annotations

import time


def boot_time() -> float:
    """By the wall clock, so it changes when that is set."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
