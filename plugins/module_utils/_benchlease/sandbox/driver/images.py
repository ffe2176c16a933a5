"""Finding or pulling a sandbox's image."""

from __future__ import annotations

import re
from typing import Any

from docker.errors import APIError, NotFound

from ...errors import BenchleaseError


def obtain(client: Any, name: str, pull: str | bool, check_mode: bool) -> dict[str, Any] | None:
    """What the daemon says of it. None in check mode, where it would have to be pulled."""
    may_pull = pull != "never" and not re.fullmatch(r"(sha256:)?[0-9a-f]{64}", name)
    if not (may_pull and pull in ("always", True)) or check_mode:
        try:
            return dict(client.inspect_image(name))
        except NotFound:
            if not may_pull:
                hint = "Load it, or give its name with pull: missing."
                raise BenchleaseError("missing_image", f"the daemon has no image {name}", hint) from None
    if check_mode:
        return None
    _pull(client, name)
    return dict(client.inspect_image(name))


def _problem_in(event: dict[str, Any]) -> str | None:
    """The status is 200 once a pull has begun. Newer daemons send only `errorDetail`."""
    detail = event.get("errorDetail") or {}
    return detail.get("message") or event.get("error") or (str(detail) if detail else None)


def _pull(client: Any, name: str) -> None:
    try:
        events = client.pull(name, stream=True, decode=True)
        problem = next(filter(None, map(_problem_in, events)), None)
    except APIError as error:
        problem = error.explanation
    if problem:
        raise BenchleaseError("missing_image", f"can't pull {name}: {problem}", "Check its name and the login.")
