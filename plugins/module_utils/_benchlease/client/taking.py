"""Taking a lease on this bench: waiting for the turn, and claiming it."""

from __future__ import annotations

import os
import time

from ..errors import BenchleaseError
from ..protocol import requests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from ..protocol import replies
    from .connection import Connection

    Claimed = TypeVar("Claimed")


def new_token() -> str:
    return os.urandom(requests.TOKEN_BYTES).hex()


def take(
    keeper: Connection,
    wish: requests.Wish[replies.Turn],
    timeout: int | None,
    tell: Callable[[str], object],
    claim: Callable[[replies.Turn], Claimed],
) -> Claimed:
    started = time.monotonic()
    while True:
        turn = keeper.ask(wish, timeout, lambda line: tell(f"waiting: {line}"), started)
        try:
            return claim(turn)
        except BenchleaseError as error:
            # Between users' own ledgers, two can think that it is their turn. The flock then decides.
            lost_the_flock = error.code == "busy" and keeper.places.is_own
            if not (wish.wait and (error.code == "device_in_use" or lost_the_flock)):
                raise


def acquire(
    keeper: Connection, wish: requests.Acquire, timeout: int | None, tell: Callable[[str], object]
) -> replies.Receipt:
    receipt = take(
        keeper, wish, timeout, tell, lambda turn: keeper.ask(requests.Claim(lease=turn["lease"], evict=wish.evict))
    )
    return {**receipt, "token": wish.token}
