"""Starting and stopping the keeper, and having systemd and udev read their files again."""

from __future__ import annotations

import errno
import os
import shutil
import socket

from ..config.locations import SYSTEM
from . import files, manifest

SERVICE, SOCKET = map(os.path.basename, (manifest.UNIT, manifest.SOCKET_UNIT))
# Up to release 0.2.0, each lease had a service of its own, with these.
SINGLE_KEEPERS_FILES = ("/run/benchlease-keepers", "/run/benchlease-queue", f"{SYSTEM.state}/turns")


def is_listening() -> bool:
    """Whether systemd has the keeper's socket open. Connecting would start a keeper, which check mode mustn't."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as probe:  # Of the wrong type, on purpose.
        return probe.connect_ex(SYSTEM.socket) == errno.EPROTOTYPE


def reload(changed_paths: list[str]) -> None:
    if any(path.startswith("/etc/systemd/") for path in changed_paths):
        files.run("systemctl", "daemon-reload")
    if manifest.UDEV_RULE in changed_paths and os.path.exists("/run/udev/control"):
        files.run("udevadm", "control", "--reload")


def restart(changed_paths: list[str]) -> None:
    """The socket stays open meanwhile, so udev and clients wait for the new keeper."""
    reload(changed_paths)
    if not is_listening():  # On its own, since systemd won't restart a socket whose service is just starting.
        files.run("systemctl", "restart", SOCKET)
    files.run("systemctl", "restart", SERVICE)


def stop() -> None:
    files.run("systemctl", "stop", SERVICE, *([SOCKET] if os.path.exists(manifest.SOCKET_UNIT) else []))
    end_keepers_of_single_leases()


def end_keepers_of_single_leases() -> None:
    """A step of the upgrade from 0.2.0 or earlier. Their flocks pass to the bench's keeper."""
    if leftovers := list(filter(os.path.lexists, SINGLE_KEEPERS_FILES)):
        files.run("systemctl", "stop", "benchlease-keeper-*.service")
        for path in leftovers:
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
