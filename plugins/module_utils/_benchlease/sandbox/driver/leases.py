"""A sandbox's leases, taken and given back through the bench's keeper."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ... import durations
from ...client import taking
from ...client.connection import Connection
from ...config import stored
from ...config.locations import ENGINE_SOCKETS
from ...errors import BenchleaseError
from ...protocol import requests
from ..holders import why_closed
from .daemon import socket_of

if TYPE_CHECKING:
    from ...protocol import replies
    from ..record import Sandbox


def _timeout_of(given: dict[str, Any]) -> int | None:
    try:
        return durations.seconds_in(given["timeout"]) if given.get("timeout") else None
    except ValueError as error:
        raise BenchleaseError("invalid_option", f"lease.timeout: {error}", "Give it a unit.") from None


def wish_of(given: dict[str, Any] | None) -> dict[str, Any] | None:
    """The option `lease` in one spelling."""
    if given is None:
        return None
    _timeout_of(given)
    try:
        requests.Hold(targets=given["targets"] or (), tag=given["tag"] or "", count=given["count"])
    except BenchleaseError as error:
        hint = "Give either targets, or a tag and maybe a count."
        raise BenchleaseError("invalid_option", f"lease: {error.msg}", hint) from None
    if given["tag"]:
        return {"tag": given["tag"].lower(), "count": given["count"]}
    return {"targets": sorted({name.lower() for name in given["targets"]})}


def local_engine(docker_host: str) -> str:
    """The name of this host's root engine, if that is its socket."""
    socket = (path := socket_of(docker_host)) and os.path.realpath(path)
    return next((name for name, known in ENGINE_SOCKETS.items() if known == socket), "")


class Leases:
    """`tell` hears whom a lease waits for."""

    def __init__(self, options: dict[str, Any], tell: Callable[[str], object] = len) -> None:
        self._options, self._tell = options, tell
        self._name: str = options["name"]
        self._keeper = Connection()
        self._engine = local_engine(options["docker_host"])

    def refuse_if_unsupported(self) -> None:
        if not self._engine:
            raise BenchleaseError(
                "lease_unsupported",
                f"`lease` needs the daemon of the task's own host, and this one is {self._options['docker_host']}",
                f"Run the task on the daemon's host, with one of {', '.join(ENGINE_SOCKETS.values())}.",
            )
        if self._keeper.places.is_own:
            raise BenchleaseError("not_installed", "`lease` needs the bench's root helper", stored.SET_UP)

    def hold(self, wish: dict[str, Any], prefer: list[str]) -> replies.SandboxLease:
        given, started = self._options["lease"], time.monotonic()
        timeout = _timeout_of(given)
        about: dict[str, Any] = {"label": f"sandbox {self._name}"[:200], "purpose": given["purpose"] or ""}
        waits = bool(given.get("wait") or timeout)
        request = requests.Hold(**wish, **about, engine=self._engine, name=self._name, prefer=prefer, wait=waits)
        while True:
            try:
                return self._keeper.ask(request, timeout, taking.waiting(self._tell), started)
            except BenchleaseError as error:
                if waits and error.code == "device_in_use":  # The keeper has kept its place.
                    continue
                if error.code in ("busy", "device_in_use"):
                    error.hint = "To queue for it, set lease.wait, or add --wait. See: benchlease status"
                raise

    def keep_only_for(self, sandbox: Sandbox | None) -> list[replies.Lease]:
        """If this fails, the keeper ends a lease whose container is gone."""
        keep = sandbox.summary.get("leased", {}).get("targets", []) if sandbox and sandbox.is_running else []
        with suppress(BenchleaseError):
            return self._keeper.ask(requests.LetGo(engine=self._engine, name=self._name, keep=keep))
        return []

    def name_the_holder(self, error: BenchleaseError) -> None:
        """Of a device that the supervisor found closed."""
        numbers = re.search(r"\(device (\d+):(\d+)\)", error.msg)
        if error.code == "busy" and numbers and self._engine:
            error.msg += why_closed(self._keeper, int(numbers[1]), int(numbers[2]))
