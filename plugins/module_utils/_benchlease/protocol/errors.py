"""Refusals that both a keeper and a client make."""

from __future__ import annotations

from .. import durations
from ..errors import BenchleaseError

UPGRADE = "Upgrade the bench: run the playbook benchlease.confine.site."
UNKNOWN_TOKEN = "the token is wrong, or its lease is long over or on another bench"


def invalid_token(cause: str = UNKNOWN_TOKEN) -> BenchleaseError:
    hint = (
        "Others may have used its targets since. Unset BENCHLEASE_TOKEN, or take a new lease with: benchlease acquire"
    )
    return BenchleaseError("invalid_token", cause, hint)


def timeout(seconds: float, obstacle: str) -> BenchleaseError:
    message = f"waited {durations.as_text(seconds)}, and {obstacle}"
    return BenchleaseError("timeout", message, "Wait for longer, or ask the holder. See: benchlease status")


def other_version(of_client: int, of_bench: int) -> BenchleaseError:
    message = f"the bench speaks version {of_bench} of the protocol, and this command version {of_client}"
    if of_bench < of_client:
        return BenchleaseError("not_installed", message, UPGRADE)
    return BenchleaseError("not_installed", message, "Upgrade this command to the bench's release.")
