"""Asking for a lease, and waiting in the queue for it."""

from __future__ import annotations

import os
import time

from ..errors import BenchleaseError
from ..kernel import spawn
from ..lease import durations, locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..lease.client import Helper, Reply

WISH = ("targets", "tag", "count", "label", "purpose", "priority", "wait", "evict", "preempt")
CLAIM = ("pid", "evict", "defer")
UDEVADM = "/bin/udevadm"


class Wait:
    """`tell` gets a line whenever someone else is waited for. News on `until_readable` is an EOFError."""

    def __init__(
        self, helper: Helper, timeout: int | None, tell: Callable[[str], object], until_readable: int | None = None
    ) -> None:
        self._cancelling = [] if until_readable is None else [until_readable]
        self._helper = helper
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or float("inf"))
        self._tell = tell
        self._key = self._line = ""

    def obtain(self, verb: str, wish: dict[str, Any]) -> Reply:
        wish = {**wish, "wait": wish.get("wait") or bool(self._timeout), "pid": os.getpid()}
        if verb == "acquire":
            wish["token"] = os.urandom(16).hex()  # Ours, so that we can give back a lease that we never heard of.
        while True:
            try:
                return self._ask_until_granted(verb, wish)
            except BenchleaseError as error:
                if error.code == "helper_killed" and verb == "acquire":
                    self._give_back(wish["token"])
                # Between users' own ledgers, two can think that it is their turn. The flock then decides.
                if not (error.code == "busy" and wish["wait"] and self._helper.places.is_own):
                    raise
                self._hear("lost", error.msg)
                self._remaining()

    def _give_back(self, token: str) -> None:
        try:
            self._helper.ask("release", token=token)
        except BenchleaseError:  # There was none.
            pass

    def _ask_until_granted(self, verb: str, wish: dict[str, Any]) -> Reply:
        reply = self._helper.ask(verb, **wish)
        while waiting := reply.get("waiting"):
            self._hear(waiting["key"], waiting["line"])
            self._helper.start()  # So that it is ready when the turn comes.
            self._listen(waiting["bell"], waiting["poll"])
            reply = self._helper.ask("claim", lease=waiting["id"], **{key: wish.get(key) for key in CLAIM})
        if reply.get("evicted") and os.path.exists(UDEVADM):
            # The cable's nodes are new, and root's alone until udev has seen to them.
            spawn.Process([UDEVADM, "settle", "--timeout=30"], locations.SYSTEM_ENVIRONMENT).communicate()
        return reply

    def _hear(self, key: str, line: str) -> None:
        if key != self._key:
            self._tell(f"waiting: {line}")
        self._key, self._line = key, line

    def _remaining(self) -> float:
        if (seconds := self._deadline - time.monotonic()) > 0:
            return seconds
        message = f"waited {durations.as_text(self._timeout or 0)}, and {self._line}"
        raise BenchleaseError("timeout", message, "Wait for longer, or ask the holder. See: benchlease status")

    def _listen(self, path: str, seconds: float) -> None:
        """Until the bell is gone, or it is time to ask anyway."""
        import select

        until = time.monotonic() + seconds
        try:
            bell = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        except FileNotFoundError:
            return
        with open(bell, "rb", buffering=0) as news:
            while os.fstat(bell).st_nlink and (left := until - time.monotonic()) > 0:
                readable = select.select([bell, *self._cancelling], [], [], min(left, self._remaining()))[0]
                if set(readable) - {bell}:
                    raise EOFError
                latest = (readable and news.read(1 << 16)) or b"\n"
                key, _, line = latest.decode(errors="replace").split("\n")[-2].partition("\t")
                if line:
                    self._hear(key, line)
