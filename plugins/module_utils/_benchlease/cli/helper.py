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

    # udev calls before it has made the new node's links.
    new_links = dict.fromkeys(os.environ.get("DEVLINKS", "").split(), os.environ.get("DEVNAME", ""))
    with Ledger() as ledger:
        settings = config.load()
        error = reconcile(ledger, settings, new_links).guard_error
    if error and settings["require_kernel"]:
        raise error
