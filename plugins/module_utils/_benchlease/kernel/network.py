"""The bench's own network, which is that of its first process."""

from __future__ import annotations

import errno
import socket
import sys
from functools import cache

from . import procfs

SO_NETNS_COOKIE = 71
RTMGRP_IPV4_IFADDR, RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_IFADDR = 0x10, 0x40, 0x100
NAMESPACE = "/proc/1/ns/net"
MAPPED_IPV4 = bytes(10) + b"\xff\xff"


def rows(name: str) -> list[list[str]]:
    """The words of each line of a table in /proc/net."""
    try:
        return [line.split() for line in procfs.read(f"/proc/1/net/{name}").decode(errors="replace").splitlines()]
    except (FileNotFoundError, PermissionError):  # No IPv6, or a /proc that hides others' processes.
        return []


@cache
def cookie() -> int | None:
    """Of this process's network. None before Linux 5.14."""
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            return int.from_bytes(probe.getsockopt(socket.SOL_SOCKET, SO_NETNS_COOKIE, 8), sys.byteorder)
        except OSError:
            return None


def own_addresses() -> set[bytes]:
    """IPv4 ones come mapped into IPv6."""
    trie = rows("fib_trie")
    found, leaf = {bytes.fromhex(row[0]) for row in rows("if_inet6")}, ""
    for row in trie:
        if row[0] == "|--":
            leaf = row[1]
        elif row[:3] == ["/32", "host", "LOCAL"]:
            found.add(MAPPED_IPV4 + bytes(map(int, leaf.split("."))))
    return found


def address_changes(more_groups: int = 0) -> socket.socket:
    """A socket that gets a message whenever an address comes or goes."""
    changes = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    changes.bind((0, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | more_groups))
    return changes


class Addresses:
    """`own_addresses`, read again only after a change."""

    def __init__(self) -> None:
        self._changes = address_changes(RTMGRP_IPV4_ROUTE)  # An address is announced before it has its route.
        self._known: set[bytes] | None = None

    def current(self) -> set[bytes]:
        while True:
            try:
                self._changes.recv(1)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:  # Which says that messages were lost.
                    raise
            self._known = None
        if self._known is None:
            self._known = own_addresses()
        return self._known


def is_unused(port: int) -> bool:
    """Whether no TCP socket has the port on any address, not even one that is only bound or is in TIME_WAIT."""
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as probe:
                probe.bind(("", port))
        except OSError as error:
            if error.errno != errno.EAFNOSUPPORT:
                return False
    return True
