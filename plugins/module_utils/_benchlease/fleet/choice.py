"""A lease on whichever bench can give it first, and never on two."""

from __future__ import annotations

import time

from ..errors import BenchleaseError
from ..lease import durations
from . import hosts, remote
from .remote import RemoteBench

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..lease.client import Reply

MOST_NAMED = 10
# Of a refusal, the lowest being the most hopeful.
HOPE = {"busy": -2, "device_in_use": -1, "queue_full": -1, "unreachable": 1, "not_installed": 2, "unknown_target": 3}


class Choice:
    """`tell` gets a line whenever someone else is waited for."""

    def __init__(self, verb: str, wish: dict[str, Any], timeout: int | None, tell: Callable[[str], object]) -> None:
        self._verb = verb
        self._wish = wish
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or float("inf"))
        self._tell = tell
        self._open: list[RemoteBench] = []
        self._refusals: dict[str, BenchleaseError] = {}

    def obtain(self, names: list[str]) -> tuple[RemoteBench, Reply]:
        """The lease of a `run` lasts until that bench is closed."""
        if self._wish["preempt"]:
            hosts.only(names, "preempting")
        found = None
        try:
            while names and not found:
                self._open = list(map(RemoteBench, names))
                found, names = self._take_at_once(), []
                if not found and (self._wish["wait"] or self._timeout) and (turn := self._queue()):
                    bench, lease_id = turn
                    self._close(but=bench)
                    found = self._take(bench, "claim", lease=lease_id, evict=self._wish["evict"])
                    names = self._busy()  # In case the turn has come to nothing.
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

    def _busy(self) -> list[str]:
        return [host for host, refusal in self._refusals.items() if refusal.code == "busy"]

    def _take(self, bench: RemoteBench, verb: str, **fields: object) -> tuple[RemoteBench, Reply] | None:
        bench.may_hold = True
        try:
            return bench, bench.ask(verb, **fields)
        except BenchleaseError as error:
            if error.code in ("unreachable", "helper_killed"):  # It may hold the lease, so no other is asked.
                raise
            self._refusals[bench.host] = error
            return None

    def _take_at_once(self) -> tuple[RemoteBench, Reply] | None:
        for bench, answer in remote.ask_all(self._open, "consider", **self._wish):
            if isinstance(answer, BenchleaseError):
                self._refusals[bench.host] = answer
            elif found := self._take(bench, self._verb, **{**self._wish, "wait": False}):
                return found
        return None

    def _queue(self) -> tuple[RemoteBench, int] | None:
        """On every busy bench, so that it is overtaken on none. Returns where its turn has come, and as which lease."""
        queued = [bench for bench in self._open if bench.host in self._busy()]
        for bench in queued:
            bench.may_hold = True
            bench.send(self._verb, **{**self._wish, "wait": True, "defer": True})
        for bench, reply in remote.replies(queued, self._deadline):
            if isinstance(reply, BenchleaseError):
                self._refusals[bench.host] = reply
            elif "news" in reply:
                self._tell(f"{bench.host}: {reply['news']}")
            else:
                return bench, reply["turn"]
        if self._busy() and time.monotonic() >= self._deadline:
            message = f"waited {durations.as_text(self._timeout or 0)}, and {self._refusal().msg}"
            raise BenchleaseError("timeout", message, "Wait for longer, or ask a holder. See: benchlease status")
        return None

    def _refusal(self) -> BenchleaseError:
        """The most hopeful one leads."""
        first, *others = sorted(self._refusals.values(), key=lambda error: (HOPE.get(error.code, 0), error.msg))
        if not others:
            return first
        more = f"; and {len(others) - MOST_NAMED} more" if len(others) > MOST_NAMED else ""
        causes = "; ".join(refusal.msg for refusal in (first, *others[:MOST_NAMED]))
        return BenchleaseError(first.code, f"no bench can give it: {causes}{more}", first.hint)
