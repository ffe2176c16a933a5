"""Reading a file that could be anything."""

from __future__ import annotations

import os
import stat


def read(path: str, max_mebibytes: int) -> bytes:
    """Raises a ValueError that says why not."""
    try:
        # Looked at first, because opening a FIFO would hang, and opening a device could set it off.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it isn't a regular file")
        if status.st_size > max_mebibytes << 20:
            raise ValueError(f"it is larger than {max_mebibytes} MiB")
        with open(path, "rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise ValueError(f"it can't be read: {error.strerror}") from None
