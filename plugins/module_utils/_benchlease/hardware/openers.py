"""Processes that have a device open or a port listening already, which the guard can't undo, and cutting them off."""

from __future__ import annotations

import os
import select
import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence

from ..config.accounts import user_name
from ..config.locations import SYSTEM_ENVIRONMENT
from ..kernel import cgroup, network, procfs, systemd, usb
from ..kernel.descriptors import pidfd_getfd, pidfd_open
from ..kernel.files import node_of
from ..rules.targets import PORT, Cable, Hardware, Node

UDEVADM = "/bin/udevadm"
DEATH_SECONDS = 2


class Opener:
    def __init__(self, pid: int, path: str, node: Node) -> None:
        self.pid = pid
        self.path = path
        self.node = node
        self.process = procfs.identity(pid) or ""
        self.name = procfs.command_name(pid)
        self.uids = procfs.uids(pid)
        self.user = user_name(self.uids[0])
        self.cgroup = cgroup.directory_of(pid) if cgroup.find_mount_point() else ""

    def is_in(self, directory: str) -> bool:
        return cgroup.is_within(self.cgroup, directory)

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid}, {self.user}) has {self.path}"


# By pid: a process's CPU time at the last search, and the devices that it had open then.
_seen: dict[int, tuple[int, set[Node | None]]] = {}


def _open_files(nodes: set[Node], sockets: Collection[str]) -> Iterator[tuple[int, int, str, os.stat_result]]:
    """Pid, number, path and status of descriptors on devices and on these sockets.

    A process that hasn't run since the last search has opened nothing, so it is passed over unless it had one of the
    nodes then. That keeps a hand-over quick among hundreds of waiters.
    """
    pids = procfs.other_pids()
    for pid in _seen.keys() - set(pids):
        _seen.pop(pid, None)
    for pid in pids:
        try:
            cpu_time, (earlier, had) = procfs.cpu_time(pid), _seen.get(pid, (None, nodes))
            if cpu_time == earlier and nodes.isdisjoint(had) and not sockets:
                continue
            files = procfs.open_files(pid, ("/dev/", *sockets))
        except OSError:  # It has ended, or is another user's.
            continue
        _seen[pid] = cpu_time, {node_of(status) for _, _, status in files}
        yield from ((pid, *file) for file in files)


def find(hardware: Hardware, targets: Iterable[str]) -> list[Opener]:
    """One for each process and node. Without root, only among this user's processes."""
    found, nodes = {}, {node for name in targets for node in hardware.guarded(name)}
    listeners = network.listeners({port for kind, port, _ in nodes if kind == PORT})
    for pid, descriptor, path, status in _open_files(nodes, listeners) if nodes else ():
        node = (PORT, listeners[path], 0) if path in listeners else node_of(status)
        # A node that was deleted went with its device, and another device has inherited the number.
        if node and node in nodes and status.st_nlink:
            try:
                if not (node[:2] == (False, usb.USBFS_MAJOR) and _is_cut_off(pid, descriptor, node)):
                    found[pid, node] = Opener(pid, f"port {node[1]}" if path in listeners else path, node)
            except OSError:  # It has just ended.
                continue
    exempt = systemd.directories(hardware.config["exempt_units"]) if found else []
    return [opener for opener in found.values() if opener.process and not any(map(opener.is_in, exempt))]


def _is_cut_off(pid: int, descriptor: int, node: Node) -> bool:
    """After a rebind the descriptor is dead, though its node lives on. Its process can swap it for any other file."""
    process = pidfd_open(pid)
    try:
        copy = pidfd_getfd(process, descriptor)
    except PermissionError:
        return False
    finally:
        os.close(process)
    try:
        is_the_node = node_of(os.fstat(copy)) == node
    except OSError:
        is_the_node = False
    if not is_the_node:
        # A user's FUSE server could hold this up for good.
        threading.Thread(target=os.close, args=(copy,), daemon=True).start()
        return False
    poll = select.poll()
    poll.register(copy, select.POLLHUP)
    events = poll.poll(0)
    os.close(copy)
    return any(happened & select.POLLHUP for _, happened in events)


def evict(openers: Sequence[Opener], cables: Sequence[Cable]) -> None:
    """A cable is taken away from them, and they live on. For any other device they must die."""
    ports = {node: cable.usb["port"] for cable in cables for node in cable.nodes} if os.geteuid() == 0 else {}
    rebound = {ports[opener.node] for opener in openers if opener.node in ports}
    for port in rebound:
        usb.rebind(port)
    doomed = [opener.process for opener in openers if opener.node not in ports]
    for process in doomed:
        procfs.kill(process)
    deadline = time.monotonic() + DEATH_SECONDS
    while any(map(procfs.is_alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.002)
    if rebound and os.path.exists(UDEVADM):  # The cable's nodes are new, and root's alone until udev has seen to them.
        subprocess.run([UDEVADM, "settle", "--timeout=30"], env=SYSTEM_ENVIRONMENT, check=False)
