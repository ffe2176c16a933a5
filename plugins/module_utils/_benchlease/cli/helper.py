"""The root helper's entry point.

Sudoers allows it only with no arguments; it then answers one request. The verbs are for systemd and udev.
"""

from __future__ import annotations

import os
import sys

from ..errors import BenchleaseError
from ..lease import locations


def main(arguments: list[str]) -> int:
    os.umask(0o022)
    os.chdir("/")
    places = locations.SYSTEM
    if arguments[:1] == [locations.OWN]:
        places, arguments = locations.own(), arguments[1:]
    # Each verb imports only what it needs: a keeper should stay small, and all should start fast.
    try:
        if not arguments:
            from .requests import serve

            serve(places)
        elif arguments[0] == "keep":
            from ..lease.keeper import keep

            keep(places, int(arguments[1]))
        elif arguments == ["reconcile"]:
            _reconcile(places)
        else:
            raise BenchleaseError("usage", "this is the helper of the benchlease command", "Run: benchlease --help")
    except Exception as failure:
        sys.stderr.write(BenchleaseError.of(failure).as_lines())
        return 1
    return 0


def _reconcile(places: locations.Places) -> None:
    from ..lease import config
    from ..lease.ledger import Ledger
    from ..lease.reconcile import reconcile
    from ..lease.targets import make_links_early

    with Ledger(places) as ledger:
        settings = config.load(places)
        if os.environ.get("ACTION") == "add":  # From udev.
            make_links_early(settings, os.environ["DEVNAME"], os.environ.get("DEVLINKS", "").split())
        error = reconcile(ledger, settings).mode.error
    if error and settings["require_kernel"]:
        raise error
