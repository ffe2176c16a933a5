"""Keeping one lease's failure from the others, during a reconcile."""

from __future__ import annotations

import sqlite3

from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Result = TypeVar("Result")


class Faults:
    """The first failure of each lease. Such a lease keeps its targets, and the next reconcile tries again."""

    def __init__(self) -> None:
        self.by_lease: dict[int, BenchleaseError] = {}

    def attempt(self, lease_id: int, step: Callable[..., Result], *arguments: object) -> Result | None:
        """Run one step for a lease. Returns its result, or None if it failed."""
        try:
            return step(*arguments)
        except sqlite3.Error:  # The ledger is everyone's.
            raise
        except Exception as error:
            self.by_lease.setdefault(lease_id, BenchleaseError.of(error))
            return None
