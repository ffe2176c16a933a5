"""Lengths of time and timestamps, as people write and read them."""

from __future__ import annotations

import time

UNIT_WORDS = {
    86400 * 7: "w week weeks",
    86400: "d day days",
    3600: "h hr hrs hour hours",
    60: "m min mins minute minutes",
    1: "s sec secs second seconds",
}
UNIT_SECONDS = {word: seconds for seconds, words in UNIT_WORDS.items() for word in words.split()}
LONGEST = 366 * 86400
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def seconds_in(text: object) -> int:
    """Raises a ValueError that says how to write it."""
    import re  # Most commands have no duration, and needn't wait for it.

    part, spelled = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*([a-z]+)(?:,? and |,\s|\s*)", str(text).strip().lower()
    parts = re.findall(part, spelled) if re.fullmatch(f"(?:{part})+", spelled) else []
    if not parts or any(unit not in UNIT_SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} isn't a duration with a unit, such as 90s, 10m, 1h30m or 2d")
    seconds = round(sum(float(number) * UNIT_SECONDS[unit] for number, unit in parts))
    if not 1 <= seconds <= LONGEST:
        raise ValueError(f"{text!r} isn't between 1s and 366d")
    return seconds


def as_exact_text(seconds: int) -> str:
    """In the largest unit that divides it."""
    units = (f"{seconds // unit}{words[0]}" for unit, words in UNIT_WORDS.items() if not seconds % unit)
    return next(units) if seconds else "0s"


def as_text(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours or not minutes:
        return f"{hours}h{minutes:02}m" if hours else f"{rest}s"
    return f"{minutes}m" + f"{rest:02}s" * (rest > 0 and minutes < 10)


def timestamp(seconds: float) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))
