"""The root helper's entry point.

Sudoers allows it only with no arguments; it then answers one request. The verbs are for systemd and udev.
"""

from __future__ import annotations

import os
import sys

from ..errors import BenchleaseError


def main(arguments: list[str]) -> int:
    os.umask(0o022)
    os.chdir("/")
    # Each verb imports only what it needs: a keeper should stay small, and all should start fast.
    try:
        if not arguments:
            from .requests import serve

            serve()
        elif arguments[0] == "keep":
            from ..lease.keeper import keep

            keep(int(arguments[1]))
        elif arguments == ["reconcile"]:
            _reconcile()
        else:
            raise BenchleaseError("usage", "this is the helper of the benchlease command", "Run: benchlease --help")
    except Exception as failure:
        error = BenchleaseError.of(failure)
        sys.stderr.write(f"benchlease: {error.msg}\n{error.hint}\n")
        return 1
    return 0


def _reconcile() -> None:
    from ..lease import config
    from ..lease.ledger import Ledger
    from ..lease.reconcile import reconcile
    from ..lease.targets import make_links_early

    with Ledger() as ledger:
        settings = config.load()
        if os.environ.get("ACTION") == "add":  # From udev.
            make_links_early(settings, os.environ["DEVNAME"], os.environ.get("DEVLINKS", "").split())
        error = reconcile(ledger, settings).guard_error
    if error and settings["require_kernel"]:
        raise error
