"""Where a user keeps the token of an `acquire` lease."""

from __future__ import annotations

import os

from ..errors import BenchleaseError


def read(token_file: str | None, required: bool) -> str:
    if token_file:
        with open(token_file, encoding="utf-8-sig", errors="replace") as file:
            token = file.read(128).strip()
    else:
        token = os.environ.get("BENCHLEASE_TOKEN", "").strip()
    if required and not token:
        raise BenchleaseError(
            "usage",
            f"no target was named, and {token_file or 'BENCHLEASE_TOKEN'} holds no token",
            "Name a target, or take a lease first: export BENCHLEASE_TOKEN=$(benchlease acquire TARGET)",
        )
    return token


def write(token_file: str, token: str) -> None:
    with open(os.open(token_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(token + "\n")
