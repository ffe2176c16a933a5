"""Cleaning up after a failure without losing sight of its cause."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Undo:
    """Runs its steps, the last first, if the block fails.

    A step that fails too is noted on the block's error, where `BenchleaseError.of` finds it. The other steps still run.
    """

    def __init__(self, *steps: Callable[[], object]) -> None:
        self._steps = list(steps)

    def add(self, step: Callable[[], object]) -> None:
        self._steps.append(step)

    def __enter__(self) -> Undo:
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        for step in reversed(self._steps) if error else ():
            try:
                step()
            except Exception as failure:
                vars(error).setdefault("clean_up_failures", []).append(str(failure))
