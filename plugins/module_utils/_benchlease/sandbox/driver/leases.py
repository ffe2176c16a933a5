"""A sandbox's leases, taken and given back through the bench's helper."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...errors import BenchleaseError
from ...lease import config, engines
from ...lease.client import Helper

if TYPE_CHECKING:
    from ..record import Sandbox


def wish_of(given: dict[str, Any] | None) -> dict[str, Any] | None:
    """The option `lease` in one spelling."""
    if given is None:
        return None
    if bool(given["targets"]) == bool(given["tag"]) or (given["count"] != 1 and not given["tag"]):
        raise BenchleaseError("invalid_option", "lease needs either targets, or a tag and maybe a count", "Give one.")
    if given["tag"]:
        return {"tag": given["tag"].lower(), "count": given["count"]}
    return {"targets": sorted({name.lower() for name in given["targets"]})}


class Leases:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._helper = Helper()
        scheme, _, path = options["docker_host"].partition("://")
        socket = os.path.realpath("/" + path.lstrip("/")) if scheme == "unix" else None
        self._engine = next((name for name, known in engines.SOCKETS.items() if known == socket), None)

    def refuse_if_unsupported(self) -> None:
        if not self._engine:
            raise BenchleaseError(
                "lease_unsupported",
                f"`lease` needs the daemon of the task's own host, and this one is {self._options['docker_host']}",
                f"Run the task on the daemon's host, with one of {', '.join(engines.SOCKETS.values())}.",
            )
        if self._helper.places.is_own:
            raise BenchleaseError("not_installed", "`lease` needs the bench's root helper", config.SET_UP)

    def _ask(self, verb: str, **fields: object) -> dict[str, Any]:
        return self._helper.ask(verb, engine=self._engine, name=self._options["name"], **fields)

    def hold(self, wish: dict[str, Any], prefer: list[str]) -> dict[str, Any]:
        label, purpose = f"sandbox {self._options['name']}"[:200], self._options["lease"]["purpose"]
        try:
            return self._ask("hold", **wish, prefer=prefer, label=label, purpose=purpose, pid=os.getpid())
        except BenchleaseError as error:
            if error.code in ("busy", "device_in_use"):
                error.hint = "Run the task again when it is free. See: benchlease status"
            raise

    def keep_only_for(self, sandbox: Sandbox | None) -> list[dict[str, Any]]:
        """If this fails, the keeper ends a lease whose container is gone."""
        keep = sandbox.summary.get("leased", {}).get("targets", []) if sandbox and sandbox.is_running else []
        with suppress(BenchleaseError):
            return list(self._ask("let_go", keep=keep)["leases"])
        return []

    def name_the_holder(self, error: BenchleaseError) -> None:
        """Of a device that the supervisor found closed."""
        numbers = re.search(r"\(device (\d+):(\d+)\)", error.msg)
        if error.code == "busy" and numbers and self._engine and not self._helper.places.is_own:
            with suppress(BenchleaseError, OSError):
                if cause := self._helper.ask("closer_of", major=int(numbers[1]), minor=int(numbers[2]))["cause"]:
                    error.msg += f": {cause}"
