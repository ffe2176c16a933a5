"""Lengths of time, as people write and read them."""

from __future__ import annotations

import re

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LONGEST = 366 * 86400


def seconds_in(text: object) -> int:
    """Raises a ValueError that says how to write it."""
    part, spelled = r"(\d{1,9}(?:\.\d{1,9})?) ?([smhd]) ?", str(text).strip().lower()
    if not re.fullmatch(f"(?:{part})+", spelled):
        raise ValueError(f"{text!r} isn't a duration with a unit, such as 90s, 10m, 1h30m or 2d")
    seconds = round(sum(float(number) * UNIT_SECONDS[unit] for number, unit in re.findall(part, spelled)))
    if not 1 <= seconds <= LONGEST:
        raise ValueError(f"{text!r} isn't between 1s and 366d")
    return seconds


def as_text(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m" if minutes else f"{rest}s"
