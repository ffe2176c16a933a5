"""A sandbox that lasts as long as the command that has made it, for `benchlease sandbox run`."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from ...errors import BenchleaseError
from ...undo import Undo
from ..record import Sandbox, without_secrets
from . import container, daemon, diagnosis, lock, outcome, volumes
from .api import Client, NotFoundError, UnavailableError
from .leases import Leases
from .request import Request

LAST_LINES = 20


class Attached:
    """`tell` gets each line for the user. No other task knows a random name, so that needs no lock."""

    def __init__(
        self, client: Client, options: dict[str, Any], is_name_random: bool, tell: Callable[[str], object]
    ) -> None:
        self._client, self._options, self._is_name_random, self._tell = client, options, is_name_random, tell
        self._leases = Leases(options, tell)
        self.request = Request.with_image(client, options, False, tell)
        self._verdict: dict[str, Any] | None = None

    def _turn(self) -> AbstractContextManager[None]:
        deadline, key = time.monotonic() + self._options["timeout"], lock.of_sandbox(self.request.name)
        return nullcontext() if self._is_name_random else lock.held(self._client, key, deadline)

    def create(self) -> Sandbox:
        """With its lease, and not yet started."""
        request = self.request
        with self._turn():
            if not self._is_name_random and daemon.find(self._client, request.name):
                hint = f"Choose another name, or remove that one: benchlease sandbox rm {request.name}"
                raise BenchleaseError("name_in_use", f"there is a sandbox named {request.name} already", hint)
            with Undo(self._give_leases_back):
                if request.wish:
                    self._leases.refuse_if_unsupported()
                    request.set_leased(dict(held := self._leases.hold(request.wish, [])))
                    self._tell(f"holding {', '.join(held['targets'])}")
                return container.create(self._client, request, request.name)

    def _give_leases_back(self) -> None:
        if self.request.wish:
            self._leases.keep_only_for(daemon.find(self._client, self.request.name))

    def start_detached(self, sandbox: Sandbox) -> None:
        try:
            container.start(self._client, sandbox, self.request)
            outcome.require_alive(self._client, sandbox, self.request, outcome.START_SECONDS)
        except outcome.WorkloadError as error:
            for line in str(error.outcome["output"]).splitlines()[-LAST_LINES:]:
                self._tell(line)
            error.hint = " ".join(one.for_command() for one in error.advice) or "Its last output is above."
            raise
        except BenchleaseError as error:
            self._leases.name_the_holder(error)
            raise
        self.tell_warnings(sandbox)

    def tell_warnings(self, sandbox: Sandbox) -> bool:
        """Returns whether the supervisor has had its say."""
        with suppress(BenchleaseError, UnavailableError):  # It has printed its refusal itself.
            if not self._verdict:
                self._verdict = container.read_verdict(self._client, sandbox)
                for warning in self._verdict["warnings"] if self._verdict else ():
                    self._tell(warning)
            return bool(self._verdict)
        return True

    def explain_failure(self, sandbox: Sandbox) -> None:
        """Raises if the workload never ran."""
        client, state = self._client, self._client.inspect(sandbox.id)["State"]
        if state.get("Error") and self.request.devices:
            container.explain_refusal(client, self.request, without_secrets(state["Error"]))
        try:
            verdict = container.read_verdict(client, sandbox)
        except BenchleaseError as error:
            self._leases.name_the_holder(error)
            raise
        if verdict:
            output = container.output(client, sandbox, 0).text()
            for advice in diagnosis.explain(client, self.request, verdict, state, output):
                self._tell(advice.for_command())

    def remove(self, sandbox: Sandbox) -> None:
        with self._turn():
            with suppress(NotFoundError):
                volumes.discard(self._client, sandbox.id)
            self._give_leases_back()
