"""This package's own files, for copying it to a bench or into a container."""

from __future__ import annotations

import hashlib
import os
from typing import Any


def read(starts: tuple[str, ...] = ("",)) -> dict[str, bytes]:
    """By path, starting with `_benchlease/`. Inside a module, these are the files that its imports reach.

    Only those whose paths in the package have one of the `starts`.
    """
    if os.path.isdir(here := os.path.dirname(__file__)):
        from pathlib import Path

        top: Any = Path(here)
    else:
        from importlib import resources

        top = resources.files(__name__.rpartition(".")[0])
    return dict(sorted((f"_benchlease/{path}", content) for path, content in _walk(top, "", starts)))


def _walk(directory: Any, path: str, starts: tuple[str, ...]) -> list[tuple[str, bytes]]:
    files = []
    for entry in directory.iterdir():
        if entry.name.endswith(".py"):
            files += [(path + entry.name, entry.read_bytes())] if (path + entry.name).startswith(starts) else []
        elif entry.name != "__pycache__" and entry.is_dir():
            files += _walk(entry, f"{path}{entry.name}/", starts)
    return files


def digest(files: dict[str, bytes]) -> str:
    total = hashlib.sha256()
    for path, content in sorted(files.items()):
        total.update(f"{path}\0{len(content)}\0".encode() + content)
    return total.hexdigest()[:16]
