"""Processes that have a device or a port already, which the guard can't undo, and cutting them off."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ..config import vendors
from ..config.accounts import user_name
from ..errors import printable
from ..kernel import cgroup, procfs, statx, systemd, threads, usb
from ..rules.bench import Bench
from ..rules.lease import Lease
from ..rules.targets import Cable, Node
from . import disks, engines, search

if TYPE_CHECKING:
    from ..config.stored import Config

DEATH_SECONDS = 2
LONGEST_PATH = 200
MOST_EXPLAINED = 5
SYSTEM_PROGRAMS = ("/usr/", "/opt/", "/snap/")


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
        self.exemption = ""  # For one of the usual monitors: the line of configuration that would exempt it.

    def is_in(self, directory: str) -> bool:
        return cgroup.is_within(self.cgroup, directory)

    def is_in_lease(self, lease: Lease) -> bool:
        is_below = any(map(self.is_in, (*lease.own_cgroups(), *lease.admitted)))
        return is_below or any(self.process in (run.runner, run.command) for run in lease.runs)

    def __str__(self) -> str:
        service = f", {self.unit}" if self.unit.endswith(".service") else ""
        return f"{self.name} (pid {self.pid}, {self.user}{service}) has {self.path}"


class MountedDisk(Opener):
    """It is in the way as a process is, though it is none."""

    def __init__(self, mount: disks.Mount, path: str) -> None:
        self.mount, self.node, self.path = mount, mount.node, path
        self.pid, self.process, self.cgroup, self.unit, self.is_system_service = 0, f"mount {mount.id}", "", "", False
        self.name = f"a mount on {printable(mount.path[:LONGEST_PATH])}" if mount.path else "a mount or the kernel"
        self.uids, self.exemption = [mount.uid], ""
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


def _runs(pid: int, programs: Sequence[str]) -> bool:
    """By the file itself, since in a namespace of a user's own any file can have a program's path."""
    for program in programs:
        with suppress(OSError):
            ours, theirs = statx.status(os.fsencode(program)), statx.status(b"/proc/%d/exe" % pid)
            if (ours.file_system, ours.inode) == (theirs.file_system, theirs.inode):
                return True
    return False


def _exemption(opener: Opener, config: Config) -> str:
    """A variable replaces its default, so the line has what is exempt already too."""
    try:
        if (container := engines.container_at(opener.cgroup)) and "/user.slice/" not in opener.cgroup:
            name, listed = "containers", [*config["exempt_containers"], engines.names(container[0])[container[1]]]
        elif opener.is_system_service:
            name, listed = "units", [*config["exempt_units"], opener.unit]
        else:
            program = os.readlink(f"/proc/{opener.pid}/exe")
            is_installed = program.startswith(SYSTEM_PROGRAMS) and _runs(opener.pid, [program])
            if not (is_installed and os.path.basename(program).startswith(opener.name)):  # Anyone can take a name.
                return ""
            name, listed = "programs", [*config["exempt_programs"], program]
    except (OSError, KeyError):
        return ""
    return printable(f"lease_confine_exempt_{name}: {json.dumps(listed)}")


def find(bench: Bench, targets: Iterable[str], is_thorough: bool = True) -> list[Opener]:
    """One for each process and node. Without root, only among this user's processes.

    A thorough search covers the targets' hubs too, opens their disks, and works out exemptions.
    """
    hardware, found = bench.hardware, dict[tuple[int, Node], Opener]()
    config, of_target = hardware.config, hardware.searched if is_thorough else hardware.guarded
    nodes = {node: path for name in targets if name in config["targets"] for node, path in of_target(name).items()}
    for pid, path, node in search.uses(set(nodes)):
        with suppress(OSError):  # It has just ended.
            if (pid, node) not in found and not _runs(pid, config["exempt_programs"]):
                found[pid, node] = Opener(pid, path, node)
    exempt = [*systemd.directories(config["exempt_units"]), *bench.exempt_containers] if found else []
    processes = [opener for opener in found.values() if opener.process and not any(map(opener.is_in, exempt))]
    monitors = {opener.pid: opener for opener in processes if is_thorough and opener.name in vendors.MONITORS}
    for opener in list(monitors.values())[:MOST_EXPLAINED]:
        opener.exemption = _exemption(opener, config)
    mounts = disks.uses(nodes) if is_thorough else disks.mounts(nodes)
    return [*processes, *(MountedDisk(mount, nodes[mount.node]) for mount in mounts)]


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
