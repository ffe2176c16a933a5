"""Work that goes on beside the keeper's loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")
_tasks: set[asyncio.Task[None]] = set()


def start_task(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """The loop alone wouldn't keep a task from being collected."""
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_tasks.discard)
    return task


def in_thread(work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
    """Start a call that can block. It has a thread of its own, since in a pool it could wait behind stuck ones."""
    outcome: Future[Result] = Future()

    def call() -> None:
        try:
            outcome.set_result(work(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    threading.Thread(target=call, daemon=True).start()
    return asyncio.wrap_future(outcome)
