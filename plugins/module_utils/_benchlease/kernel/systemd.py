"""systemd: its services' cgroups, and what a service and systemd tell each other."""

from __future__ import annotations

import os
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from . import cgroup

FIRST_PASSED = 3
UDEVADM = "/bin/udevadm"
SETTLE_SECONDS = 30


def directories(units: list[str]) -> list[str]:
    """Of those that run. Only in the system's slice, since a user can give any name to a service of their own."""
    root, found = cgroup.find_mount_point(), []
    for unit in units if root else ():
        template, is_instance, _ = unit.partition("@")
        own_slice = "system-{}.slice/".format(template.replace("-", "\\x2d")) if is_instance else ""
        found.append(f"{root}/system.slice/{own_slice}{unit}")
    return list(filter(os.path.isdir, found))


def has_started(directory: str) -> bool:
    """Whether a cgroup is that of a unit which systemd has started, by the mark that it leaves there."""
    try:
        return bool(os.getxattr(directory, "trusted.invocation_id"))
    except OSError:
        return False


def systemctl(*words: str) -> str:
    """What it prints within two seconds, whether or not it fails."""
    command = ["/usr/bin/timeout", "2", "systemctl", *words]
    return subprocess.run(command, env={}, capture_output=True, text=True, check=False).stdout.strip()


def passed_descriptors() -> list[tuple[str, int]]:
    """The name and number of each descriptor that systemd has given this service."""
    names = os.environ.get("LISTEN_FDNAMES", "").split(":") if os.environ.get("LISTEN_PID") == str(os.getpid()) else []
    return [(name, number) for number, name in enumerate(names, FIRST_PASSED)]


def notify(state: str, descriptors: Sequence[int] = ()) -> None:
    """As sd_notify(3) does. It does nothing outside a service."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.connect(address.replace("@", "\0", 1) if address[0] == "@" else address)
            socket.send_fds(manager, [state.encode()], descriptors)


def settle_udev() -> None:
    """Wait until new nodes have their modes and links. Until then they are root's alone."""
    if os.path.exists(UDEVADM):
        subprocess.run([UDEVADM, "settle", f"--timeout={SETTLE_SECONDS}"], env={}, check=False, capture_output=True)
