"""Who has the bench to themselves. Only the owner can open its directory, so no other user can sit on these locks."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import fcntl
import os

from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PATIENCE_SECONDS = 60


def take(directory: str, uid: int | None) -> list[int]:
    """Descriptors to close after it. A user's requests queue behind each other, so a flood delays only that user."""
    descriptors: list[int] = []
    try:
        if uid is not None:
            descriptors.append(os.open(f"{directory}/turns", os.O_WRONLY | os.O_CREAT, 0o600))
            _await(lambda: fcntl.lockf(descriptors[0], fcntl.LOCK_EX, 1, uid), directory)
        descriptors.append(os.open(directory, os.O_RDONLY))
        _await(lambda: fcntl.flock(descriptors[-1], fcntl.LOCK_EX), directory)
    except BaseException:
        give_up(descriptors)
        raise
    return descriptors


def give_up(descriptors: list[int]) -> None:
    for descriptor in reversed(descriptors):
        os.close(descriptor)


def _await(lock: Callable[[], None], directory: str) -> None:
    def on_alarm(*_: object) -> None:
        message = f"another process has kept the ledger locked for {PATIENCE_SECONDS} s"
        raise BenchleaseError("ledger_error", message, f"Root can find it with: fuser -v {directory}")

    earlier = _signal.signal(_signal.SIGALRM, on_alarm)
    _signal.alarm(PATIENCE_SECONDS)
    try:
        lock()
    finally:
        _signal.alarm(0)
        _signal.signal(_signal.SIGALRM, earlier)
