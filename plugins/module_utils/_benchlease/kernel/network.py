"""The bench's own network, which is that of its first process."""

from __future__ import annotations

import socket
import sys

from . import procfs

SO_NETNS_COOKIE = 71
RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR = 0x10, 0x100
TCP_LISTEN = "0A"
MAPPED_IPV4 = bytes(10) + b"\xff\xff"


def _rows(name: str) -> list[list[str]]:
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
    trie = _rows("fib_trie")
    found, leaf = {bytes.fromhex(row[0]) for row in _rows("if_inet6")}, ""
    for row in trie:
        if row[0] == "|--":
            leaf = row[1]
        elif row[:3] == ["/32", "host", "LOCAL"]:
            found.add(MAPPED_IPV4 + bytes(map(int, leaf.split("."))))
    return found


def listeners(ports: set[int]) -> dict[str, int]:
    """The port of each TCP socket that listens on one of them, by the name that a descriptor on it has."""
    rows = [row for name in ("tcp", "tcp6") for row in _rows(name) if row[3] == TCP_LISTEN] if ports else []
    found = {f"socket:[{row[9]}]": int(row[1].partition(":")[2], 16) for row in rows}
    return {name: port for name, port in found.items() if port in ports}


def address_changes() -> socket.socket:
    """A socket that gets a message whenever an address comes or goes."""
    changes = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    changes.bind((0, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR))
    return changes
