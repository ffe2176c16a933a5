"""The search of all processes for uses of some devices and ports. It goes by numbers, since a name tells nothing."""

from __future__ import annotations

import os
import select
import stat
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from ..kernel import network, procfs, statx, tcp, threads, usb
from ..kernel.mappings import Mappings
from ..rules.targets import PORT, Node
from . import patience

# Stand-ins among the nodes that a process had.
ANY_PORT = (PORT, 0, 0)  # It has a socket that may be TCP, which another process that shares it can bind.
ANY_MAPPING = (-1, 0, 0)  # Its mappings weren't searched.
TTY_MAJORS = (4, 166, 188)  # ttyS, ttyACM and ttyUSB


class Use(NamedTuple):
    pid: int
    path: str
    node: Node


# By pid: a process's CPU time at the last search, and the nodes that it had then.
_seen: dict[int, tuple[int, set[Node]]] = {}


def uses(nodes: set[Node]) -> list[Use]:
    """Every use of these devices and ports by another process.

    A process that hasn't run since the last search has opened nothing, so it is passed over unless it had one of the
    nodes then. That keeps a hand-over quick among hundreds of waiters.
    """
    if not nodes:
        return []
    search, pids = _Search(nodes), procfs.other_pids()
    wanted = nodes.union([ANY_PORT] if search.ports else [], [ANY_MAPPING] if search.mappable else [])
    for pid in set(_seen).difference(pids):
        _seen.pop(pid, None)
    cpu_times = {}
    for pid in pids:
        try:
            cpu_time = procfs.cpu_time(pid)
        except OSError:  # It has ended.
            continue
        earlier, had = _seen.get(pid, (None, wanted))
        if cpu_time != earlier or not wanted.isdisjoint(had):
            cpu_times[pid] = cpu_time
            search.look_at(pid)
    for pid, had in search.finish().items():
        _seen[pid] = cpu_times[pid], had
    return list(search.found)


def _is_usbfs(node: Node) -> bool:
    return node[:2] == (False, usb.USBFS_MAJOR)


def _is_mappable(node: Node) -> bool:
    """Of usbfs only a buffer is mapped, which gives no access to the cable and would outlive an eviction."""
    kind, major, _ = node
    return kind != PORT and (bool(kind) or major not in (usb.USBFS_MAJOR, *TTY_MAJORS))


def _path(link: str, node: Node) -> str:
    try:
        return os.readlink(link)
    except OSError:  # It is too long for the kernel to tell.
        return f"device {node[1]}:{node[2]}"


def _has_hung_up(pid: int, thread: int, number: int, node: Node) -> bool | None:
    """Whether the device behind a descriptor has gone. None if there is no telling."""
    try:
        copy = threads.copy_descriptor(pid, thread, number)
    except OSError:
        return None
    try:
        if statx.status(b"", copy).node != node:  # Its process can swap it for any other file.
            return None
        poll = select.poll()
        poll.register(copy, select.POLLHUP)
        return any(events & select.POLLHUP for _, events in poll.poll(0))
    except OSError:
        return None
    finally:
        # A user's FUSE server could hold this up for good.
        threading.Thread(target=os.close, args=(copy,), daemon=True).start()


def _is_dead(pid: int, thread: int, number: int, node: Node, is_deleted: bool) -> bool:
    """An unplugged cable's node is deleted, and another may inherit its number. After a rebind, the node lives on."""
    if not (is_deleted or _is_usbfs(node)):
        return False
    has_hung_up = _has_hung_up(pid, thread, number, node)
    # A tty's or a disk's number isn't given out again while it is open; a usbfs node's is.
    return is_deleted and _is_usbfs(node) if has_hung_up is None else has_hung_up


class _Search:
    def __init__(self, nodes: set[Node]) -> None:
        self.nodes = nodes
        self.ports = {port for kind, port, _ in nodes if kind == PORT}
        self.mappable = set(filter(_is_mappable, nodes))
        self.found: list[Use] = []
        self._had: dict[int, set[Node]] = {}
        self._jobs: dict[patience.Name, Callable[[], None]] = {}
        self._mappings = Mappings()
        self._listed = tcp.listed() if self.ports else {}

    @cached_property
    def _addresses(self) -> set[bytes]:
        return network.own_addresses()

    def look_at(self, pid: int) -> None:
        """Do at once what the process can't hold up, and leave the rest for `finish`."""
        self._had[pid] = set()
        try:
            its_threads = threads.of(pid)
        except threads.OUT_OF_SIGHT:
            return
        self._look_at_descriptors(pid, its_threads)
        if self.mappable:
            self._jobs[pid, "mappings"] = partial(self._look_at_mappings, pid, its_threads)
        else:
            self._had[pid].add(ANY_MAPPING)

    def _look_at_descriptors(self, pid: int, its_threads: list[int]) -> None:
        had, unlisted = self._had[pid], []
        for thread, number, status in threads.descriptors(its_threads):
            if node := status.node:
                had.add(node)
                if node in self.nodes:
                    self._note_device(pid, thread, number, node, not status.links)
            elif not self.ports:
                if stat.S_ISSOCK(status.mode):
                    had.add(ANY_PORT)
            elif status.file_system == tcp.file_system():
                if status.inode in self._listed:
                    self._note_socket(pid, self._listed[status.inode])
                else:
                    unlisted.append((thread, number))
        if unlisted:
            self._jobs[pid, "sockets"] = partial(self._look_at_sockets, pid, unlisted)

    def finish(self) -> dict[int, set[Node]]:
        """Returns all the nodes of each process that was searched to the end."""
        unfinished = {pid for pid, _ in patience.run(self._jobs)}
        self._jobs.clear()  # They refer to this search, which would leave it to the garbage collector.
        return {pid: had for pid, had in self._had.items() if pid not in unfinished}

    def _note_device(self, pid: int, thread: int, number: int, node: Node, is_deleted: bool) -> None:
        try:
            if not (threads.only_names(thread, number) or _is_dead(pid, thread, number, node, is_deleted)):
                self.found.append(Use(pid, _path(f"/proc/{thread}/fd/{number}", node), node))
        except threads.OUT_OF_SIGHT:
            pass

    def _note_socket(self, pid: int, one: tcp.Socket) -> None:
        """It counts if the guard would refuse its bind or its connect."""
        self._had[pid].add(ANY_PORT)
        if one.port in self.ports and one.is_in_benchs_network:
            self.found.append(Use(pid, f"port {one.port}", (PORT, one.port, 0)))
        if one.peer_port in self.ports and (
            one.is_in_benchs_network if tcp.is_loopback(one.peer) else one.peer in self._addresses
        ):
            self.found.append(Use(pid, f"a connection to port {one.peer_port}", (PORT, one.peer_port, 0)))

    def _look_at_mappings(self, pid: int, its_threads: list[int]) -> None:
        try:
            mapped = self._mappings.devices(its_threads)
        except OSError:  # A line is too long for the kernel to print, which mustn't stop every lease.
            self._had[pid].add(ANY_MAPPING)
            return
        self._had[pid].update(mapped)
        self.found.extend(Use(pid, _path(mapped[node], node), node) for node in self.mappable.intersection(mapped))

    def _look_at_sockets(self, pid: int, descriptors: list[tuple[int, int]]) -> None:
        """One that is only bound, or is in a container's network, shows in no table of the bench's."""
        for thread, number in descriptors:
            try:
                if tcp.is_tcp(thread, number):
                    self._had[pid].add(ANY_PORT)
                    copy = threads.copy_descriptor(pid, thread, number)
                    try:
                        self._note_socket(pid, tcp.describe(copy, thread))
                    finally:
                        os.close(copy)
            except OSError:  # It is closed by now, or can't be copied.
                continue
