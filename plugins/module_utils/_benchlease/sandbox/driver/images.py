"""Finding or pulling a sandbox's image."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from typing import Any

from ...errors import BenchleaseError
from .api import Client, NotFoundError, RefusedError

PROGRESS_SECONDS = 1


def obtain(
    client: Client, name: str, pull: str | bool, check_mode: bool, tell: Callable[[str], object]
) -> dict[str, Any] | None:
    """What the daemon says of it, or None where check mode would have to pull it. `tell` hears how a pull goes."""
    may_pull = pull != "never" and not re.fullmatch(r"(sha256:)?[0-9a-f]{64}", name)
    if not (may_pull and pull in ("always", True)) or check_mode:
        try:
            return dict(client.call("GET", f"/images/{name}/json"))
        except NotFoundError:
            if not may_pull:
                hint = "Load it, or give its name with pull: missing."
                raise BenchleaseError("missing_image", f"the daemon has no image {name}", hint) from None
    if check_mode:
        return None
    _pull(client, name, tell)
    return dict(client.call("GET", f"/images/{name}/json"))


def _problem_in(event: dict[str, Any]) -> str | None:
    """The status is 200 once a pull has begun. Newer daemons send only `errorDetail`."""
    detail = event.get("errorDetail") or {}
    return detail.get("message") or event.get("error") or (str(detail) if detail else None)


def _pull(client: Client, name: str, tell: Callable[[str], object]) -> None:
    layers: dict[str, tuple[int, int]] = {}  # The bytes that have come, and all.
    problem, told = None, time.monotonic()
    tell(f"pulling {name}")
    try:
        for event in client.pull(name):
            problem, detail = problem or _problem_in(event), event.get("progressDetail") or {}
            if event.get("status") == "Downloading" and detail.get("total"):
                layers[event["id"]] = detail.get("current", 0), detail["total"]
            elif event.get("id") in layers:
                layers[event["id"]] = (layers[event["id"]][1],) * 2
            if layers and time.monotonic() > told + PROGRESS_SECONDS:
                (done, total), told = (sum(column) / 1e6 for column in zip(*layers.values())), time.monotonic()
                tell(f"pulling {name}: {done:.0f} of {total:.0f} MB" + ", unpacking" * (done == total))
    except RefusedError as error:
        problem = str(error)
    if problem:
        raise BenchleaseError("missing_image", f"can't pull {name}: {problem}", "Check its name and the login.")
