"""Processes that have a device or a port already, which the guard can't undo, and cutting them off."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence

from ..config.accounts import user_name
from ..errors import printable
from ..kernel import cgroup, procfs, systemd, threads, usb
from ..rules.targets import Cable, Hardware, Node
from . import disks, search

DEATH_SECONDS = 2
LONGEST_PATH = 200


class Opener:
    def __init__(self, pid: int, path: str, node: Node) -> None:
        self.pid = pid
        self.path = printable(path[:LONGEST_PATH])  # Its user may have chosen it.
        self.node = node
        self.process = procfs.identity(pid) or ""
        self.name = procfs.command_name(pid)
        thread = threads.living(pid)  # A main thread that has exited keeps the uids and the cgroup that it had then.
        self.uids = procfs.uids(thread)
        self.user = user_name(self.uids[0])
        root = cgroup.find_mount_point()
        self.cgroup = cgroup.directory_of(thread) if root else ""
        self.unit, self.is_system_service = unit_of(self.cgroup.removeprefix(root or ""))

    def is_in(self, directory: str) -> bool:
        return cgroup.is_within(self.cgroup, directory)

    def __str__(self) -> str:
        service = f", {self.unit}" if self.unit.endswith(".service") else ""
        return f"{self.name} (pid {self.pid}, {self.user}{service}) has {self.path}"


class MountedDisk(Opener):
    """It is in the way as a process is, though it is none."""

    def __init__(self, mount: disks.Mount, path: str) -> None:
        self.mount, self.node, self.path = mount, mount.node, path
        self.pid, self.process, self.cgroup, self.unit, self.is_system_service = 0, f"mount {mount.id}", "", "", False
        self.name = f"a mount on {printable(mount.path[:LONGEST_PATH])}" if mount.path else "a mount or the kernel"
        self.uids = [mount.uid]
        self.user = user_name(mount.uid)

    def __str__(self) -> str:
        return f"{self.name} ({self.user if self.mount.path else 'out of sight, as in a container'}) has {self.path}"


def unit_of(path: str) -> tuple[str, bool]:
    """The innermost service or scope of a cgroup, and whether it is a service that the bench's `systemctl` knows."""
    names = path.strip("/").split("/")
    while names and not names[-1].endswith((".service", ".scope")):
        names.pop()
    if not names:
        return "", False
    *outer, unit = names
    # Below another unit, it is one of a container's systemd, or its name is made up.
    is_systems = outer[:1] == ["system.slice"] and all(name.endswith(".slice") for name in outer)
    return printable(unit), is_systems and unit.endswith(".service")


def find(hardware: Hardware, targets: Iterable[str]) -> list[Opener]:
    """One for each process and node, the targets' hubs included. Without root, only among this user's processes."""
    found: dict[tuple[int, Node], Opener] = {}
    nodes = {node: path for name in targets for node, path in hardware.searched(name).items()}
    for pid, path, node in search.uses(set(nodes)):
        try:
            if (pid, node) not in found:
                found[pid, node] = Opener(pid, path, node)
        except OSError:  # It has just ended.
            continue
    exempt = systemd.directories(hardware.config["exempt_units"]) if found else []
    processes = [opener for opener in found.values() if opener.process and not any(map(opener.is_in, exempt))]
    return [*processes, *(MountedDisk(mount, nodes[mount.node]) for mount in disks.uses(nodes))]


def evict(openers: Sequence[Opener], cables: Sequence[Cable]) -> None:
    """A cable is taken away from them, and they live on. For any other device they must die. A disk is unmounted."""
    for disk in reversed(openers):
        if isinstance(disk, MountedDisk):
            disks.unmount(disk.mount)
    ports = {node: cable.usb["port"] for cable in cables for node in cable.nodes} if os.geteuid() == 0 else {}
    rebound = {ports[opener.node] for opener in openers if opener.node in ports}
    for port in rebound:
        usb.rebind(port)
    doomed = [opener.process for opener in openers if opener.pid and opener.node not in ports]
    for process in doomed:
        procfs.kill(process)
    deadline = time.monotonic() + DEATH_SECONDS
    while any(map(procfs.is_alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.002)
    if rebound:
        systemd.settle_udev()
