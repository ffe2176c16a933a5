"""This package's own files, for copying it to a bench or into a container."""

from __future__ import annotations

import hashlib
from importlib import resources
from typing import Any


def read() -> dict[str, bytes]:
    """By path, starting with `_benchlease/`. Inside a module, these are the files that its imports reach."""
    return dict(sorted(_walk(resources.files(__name__.rpartition(".")[0]), "_benchlease")))


def _walk(directory: Any, path: str) -> list[tuple[str, bytes]]:
    files = []
    for entry in directory.iterdir():
        if entry.name.endswith(".py"):
            files.append((f"{path}/{entry.name}", entry.read_bytes()))
        elif entry.is_dir():
            files += _walk(entry, f"{path}/{entry.name}")
    return files


def digest(files: dict[str, bytes]) -> str:
    total = hashlib.sha256()
    for path, content in sorted(files.items()):
        total.update(f"{path}\0{len(content)}\0".encode() + content)
    return total.hexdigest()[:16]
