"""Who has the device that a sandbox can't open."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import BenchleaseError
from ..protocol import requests

if TYPE_CHECKING:
    from ..client.connection import Connection


def why_closed(keeper: Connection, major: int, minor: int) -> str:
    """The end of a sentence that says a device is closed. Empty if this host's keeper has nothing to add."""
    with suppress(BenchleaseError, OSError):
        if not keeper.places.is_own and (cause := keeper.ask(requests.ExplainDevice(major=major, minor=minor))):
            return f": {cause}"
    return ""
