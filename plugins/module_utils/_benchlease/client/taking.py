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


def may_ask_again(wish: requests.Wish[replies.Turn], error: BenchleaseError) -> bool:
    """After a turn that has come to nothing. The keeper has kept the request's place."""
    return (error.code == "device_in_use" and wish.wait) or (error.code == "hook_failed" and bool(wish.tag))


def waiting(tell: Callable[[str], object]) -> Callable[[str], object]:
    return lambda line: tell(f"waiting: {line}")


def take(
    keeper: Connection,
    wish: requests.Wish[replies.Turn],
    timeout: int | None,
    tell: Callable[[str], object],
    claim: Callable[[replies.Turn], Claimed],
) -> Claimed:
    started = time.monotonic()
    while True:
        turn = keeper.ask(wish, timeout, waiting(tell), started)
        try:
            return claim(turn)
        except BenchleaseError as error:
            # Between users' own ledgers, two can think that it is their turn. The flock then decides.
            if not (may_ask_again(wish, error) or (wish.wait and error.code == "busy" and keeper.places.is_own)):
                raise
            if error.code == "hook_failed":
                tell(f"{error.msg}; going on to another target")


def acquire(
    keeper: Connection, wish: requests.Acquire, timeout: int | None, tell: Callable[[str], object]
) -> replies.Receipt:
    def claim(turn: replies.Turn) -> replies.Receipt:
        return keeper.ask(requests.Claim(lease=turn["lease"], evict=wish.evict), tell=waiting(tell))

    return {**take(keeper, wish, timeout, tell, claim), "token": wish.token}
