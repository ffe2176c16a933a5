"""A lease on whichever bench can give it first, and never on two."""

from __future__ import annotations

import time

from ..client import hosts, remote, taking
from ..client.remote import RemoteBench
from ..errors import BenchleaseError
from ..protocol import errors, requests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..protocol import replies

    Taken = tuple[RemoteBench, replies.Receipt]

MOST_NAMED = 10
# Of a refusal, the lowest being the most hopeful.
HOPE = {"busy": -2, "device_in_use": -1, "queue_full": -1, "unreachable": 1, "not_installed": 2, "unknown_target": 3}


class Choice:
    """`tell` gets a line whenever someone else is waited for."""

    def __init__(self, wish: requests.Wish[replies.Turn], timeout: int | None, tell: Callable[[str], object]) -> None:
        self._wish = wish
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or float("inf"))
        self._tell = tell
        self._open: list[RemoteBench] = []
        self._refusals: dict[str, BenchleaseError] = {}

    def obtain(self, names: list[str]) -> Taken:
        """The lease of a `run` lasts until that bench is closed."""
        if self._wish.preempt:
            hosts.only(names, "preempting")
        try:
            is_for_a_command = isinstance(self._wish, requests.Run)
            self._open = remote.for_commands(names) if is_for_a_command else list(map(RemoteBench, names))
            found = self._take_at_once() or (self._queue() if self._wish.wait else None)
            self._close(but=found and found[0])
        except BaseException:
            self._close()
            raise
        if not found:
            raise self._refusal()
        return found

    def _close(self, but: RemoteBench | None = None) -> None:
        others, self._open = [bench for bench in self._open if bench is not but], [but] if but else []
        remote.close(others)

    def _busy(self) -> list[RemoteBench]:
        return [bench for bench in self._open if self._refusals[bench.host].code in ("busy", "device_in_use")]

    def _take(self, bench: RemoteBench, turn: replies.Turn | None = None) -> Taken | None:
        """Claim a turn, or without one, ask for a lease that is free now."""
        bench.may_hold, has_waited = True, bool(turn)
        try:
            turn = turn or bench.ask(type(self._wish)(**{**vars(self._wish), "wait": False}))
            claim = requests.Claim(lease=turn["lease"], evict=self._wish.evict)
            return bench, bench.ask(claim, tell=lambda line: self._tell(f"{bench.host}: waiting: {line}"))
        except BenchleaseError as error:
            if error.code in ("unreachable", "keeper_failed"):  # It may hold the lease, so no other is asked.
                raise
            self._refusals[bench.host] = error
        if self._refusals[bench.host].code == "hook_failed" and self._wish.tag and not has_waited:
            return self._take(bench)  # The bench may have another target with the tag.
        return None

    def _take_at_once(self) -> Taken | None:
        for bench, answer in remote.ask_all(self._open, requests.Consider(**vars(self._wish))):
            if isinstance(answer, BenchleaseError):
                self._refusals[bench.host] = answer
            elif found := self._take(bench):
                return found
        return None

    def _queue(self) -> Taken | None:
        """On every busy bench, so that it is overtaken on none. A turn that comes to nothing costs no place."""
        asking, queued = self._busy(), list[RemoteBench]()
        while queued := [*queued, *asking]:
            for bench in asking:
                bench.may_hold = True
                bench.send(self._wish)
            answers = remote.replies(queued, self._deadline, lambda x, line: self._tell(f"{x.host}: waiting: {line}"))
            if not (answer := next(answers, None)):
                raise errors.timeout(self._timeout or 0, self._refusal().msg)
            bench, reply = answer
            queued.remove(bench)
            if isinstance(reply, BenchleaseError):
                self._refusals[bench.host], asking = reply, []
            elif found := self._take(bench, reply):
                return found
            else:
                refusal = self._refusals[bench.host]
                asking = [bench] if taking.may_ask_again(self._wish, refusal) or refusal.code == "busy" else []
        return None

    def _refusal(self) -> BenchleaseError:
        """The most hopeful one leads."""
        first, *others = sorted(self._refusals.values(), key=lambda error: (HOPE.get(error.code, 0), error.msg))
        if not others:
            return first
        more = f"; and {len(others) - MOST_NAMED} more" if len(others) > MOST_NAMED else ""
        causes = "; ".join(refusal.msg for refusal in (first, *others[:MOST_NAMED]))
        return BenchleaseError(first.code, f"no bench can give it: {causes}{more}", first.hint)
