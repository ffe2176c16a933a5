"""The bench's own network, which is that of its first process. `socket` takes longer to import than `_socket`."""

from __future__ import annotations

import os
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
    """None before Linux 5.14."""
    import _socket

    from . import namespaces

    ours = None if namespaces.is_shared_with(1, "net") else os.open("/proc/self/ns/net", os.O_RDONLY)
    namespaces.join_first("net")
    probe = _socket.socket(_socket.AF_UNIX)
    try:
        return int.from_bytes(probe.getsockopt(_socket.SOL_SOCKET, SO_NETNS_COOKIE, 8), sys.byteorder)
    except OSError:
        return None
    finally:
        probe.close()
        if ours is not None:
            namespaces.setns(ours)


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


class AddressWatch:
    def __init__(self) -> None:
        self.descriptors: list[int] = []

    def have_changed(self) -> bool:
        """Since the last call. The first can't know, and says yes."""
        if not self.descriptors:
            import _socket

            news = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW | _socket.SOCK_NONBLOCK)
            news.bind((0, RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR))
            self.descriptors.append(news.detach())
            return True
        has_news = False
        try:
            while os.read(self.descriptors[0], 1 << 16):
                has_news = True
        except OSError as error:
            return has_news or not isinstance(error, BlockingIOError)  # Or else there was more than it could hold.
        return has_news
