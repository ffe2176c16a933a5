"""The system's Python libraries, which the command and the helper start without."""

from __future__ import annotations

import os
import sys


def add_to_path() -> None:
    """Never the user's own. Root takes only directories that no user can change; /usr/local often belongs to one."""
    import site

    directories = [path for path in site.getsitepackages() if os.geteuid() or _is_roots_alone(path)]
    sys.path += [path for path in directories if path not in sys.path]


def _is_roots_alone(path: str) -> bool:
    """Whether the directory exists, and only root can write to it and to each one above it."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    return status.st_uid == 0 and not status.st_mode & 0o022 and (path == "/" or _is_roots_alone(os.path.dirname(path)))
