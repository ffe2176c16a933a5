"""Where a user keeps the token of an `acquire` lease. That of another bench's is TOKEN@HOST."""

from __future__ import annotations

import os

from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def _given(options: Namespace) -> str:
    """Read only once, since the file may be a pipe."""
    if "token" not in options:
        options.token = os.environ.get("BENCHLEASE_TOKEN", "")
        if options.token_file:
            with open(options.token_file, encoding="utf-8-sig", errors="replace") as file:
                options.token = file.read(512)
    return str(options.token).strip()


def counts(options: Namespace) -> bool:
    """Whether it alone says which lease is meant."""
    return "token_file" in options and not (options.targets or getattr(options, "tag", ""))


def on_host(token: str, host: str) -> str:
    return f"{token}@{host}"


def host_of(options: Namespace) -> str:
    return _given(options).partition("@")[2]


def forget_if_from_elsewhere(options: Namespace) -> None:
    """This bench would take another's token for a wrong one."""
    if host_of(options):
        options.token = ""


def bare(token: str) -> str:
    return token.partition("@")[0]


def read(options: Namespace, required: bool) -> str:
    if required and not _given(options):
        raise BenchleaseError(
            "usage",
            f"no target was named, and {options.token_file or 'BENCHLEASE_TOKEN'} holds no token",
            "Name a target, or take a lease first: export BENCHLEASE_TOKEN=$(benchlease acquire TARGET)",
        )
    return bare(_given(options))


def write(token_file: str, token: str) -> None:
    with open(os.open(token_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(token + "\n")
