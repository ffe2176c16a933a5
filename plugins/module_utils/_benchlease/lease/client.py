"""The command's side of a request to the root helper."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..kernel import spawn
from . import locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Reply = dict[str, Any]


class Helper:
    def __init__(self) -> None:
        self.places = locations.in_use()
        self._waiting: spawn.Process | None = None

    def start(self, setsid: bool = True) -> spawn.Process:
        """Each request takes a process of its own. This starts the next one ahead of its request."""
        sudo = [locations.SUDO, "-n"] if os.geteuid() and not self.places.is_own else []
        self._waiting = spawn.Process([*sudo, *self.places.helper], self.places.environment, setsid)
        return self._waiting

    def ask(self, verb: str, **fields: object) -> Reply:
        self._waiting = self._waiting or self.start()
        import json  # While the helper starts.

        reply: Reply = json.loads(self.exchange(verb, json.dumps({"verb": verb, **fields}).encode()))
        if "error" in reply:
            raise BenchleaseError(**reply["error"])
        return reply

    def exchange(self, verb: str, request: bytes) -> bytes:
        process, self._waiting = self._waiting or self.start(), None
        # The request goes on stdin, because arguments show in ps and in sudo's log.
        status, output, errors = process.communicate(request)
        if status < 0 or status > 128:
            if verb != "reconcile":  # What it left half done shouldn't wait for the bench's next command.
                self.try_to_ask("reconcile")
            message = f"this bench's helper was killed by signal {abs(status) % 128}"
            raise BenchleaseError("helper_killed", message, "Try again. See: benchlease status")
        if status:
            raise BenchleaseError(
                "helper_unavailable",
                f"this bench's helper didn't run for you: {errors or f'status {status}'}",
                "To use this bench you must be in the role's lease_confine_users, and sudo must work where you are.",
            )
        return output

    def try_to_ask(self, verb: str) -> Reply | BenchleaseError:
        try:
            return self.ask(verb)
        except BenchleaseError as error:
            return error
