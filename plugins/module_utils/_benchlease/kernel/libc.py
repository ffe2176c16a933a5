"""System calls that the standard library doesn't wrap."""

from __future__ import annotations

import ctypes
import os

library = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    """Call a libc function whose arguments are all integers or pointers."""
    result: int = getattr(library, function)(*[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments])
    if result < 0:
        raise last_error()
    return result


def last_error() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))
