"""The system's Python libraries, which the command and the helper start without."""

from __future__ import annotations


def add_to_path(only_roots: bool = False) -> None:
    """Never the user's own. With `only_roots`, not /usr/local either, which on lab machines often belongs to a user."""
    import site
    import sys

    directories = [path for path in site.getsitepackages() if not (only_roots and path.startswith("/usr/local/"))]
    sys.path += [path for path in directories if path not in sys.path]
