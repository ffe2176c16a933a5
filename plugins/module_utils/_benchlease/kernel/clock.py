"""The wall clock beside the one that nobody can set."""

from __future__ import annotations

import time

JUMP_SECONDS = 1  # Less is only the time between two readings.


def boot_time() -> float:
    """By the wall clock, so it changes when that is set."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def jump_since(earlier_boot_time: float) -> float:
    jump = boot_time() - earlier_boot_time
    return jump if abs(jump) > JUMP_SECONDS else 0
