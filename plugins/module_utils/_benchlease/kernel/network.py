"""The bench's own network, which is that of its first process."""

from __future__ import annotations

import socket
import sys

from . import procfs

SO_NETNS_COOKIE = 71
RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR = 0x10, 0x100
MAPPED_IPV4 = bytes(10) + b"\xff\xff"


def rows(name: str) -> list[list[str]]:
    """The words of each line of a table in /proc/net."""
    try:
        return [line.split() for line in procfs.read(f"/proc/1/net/{name}").decode(errors="replace").splitlines()]
    except (FileNotFoundError, PermissionError):  # No IPv6, or a /proc that hides others' processes.
        return []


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


def address_changes() -> socket.socket:
    """A socket that gets a message whenever an address comes or goes."""
    changes = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    changes.bind((0, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR))
    return changes
