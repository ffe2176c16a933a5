"""Other processes' TCP sockets."""

from __future__ import annotations

import fcntl
import os
import socket
import struct
from functools import cache
from typing import NamedTuple

from . import network, statx

SIOCGSKNS = 0x894C
ESTABLISHED, SYN_SENT, SYN_RECV, FIN_WAIT1, FIN_WAIT2 = range(1, 6)
# In any other state there is no peer, or it has closed its end.
WITH_A_PEER = (ESTABLISHED, SYN_SENT, SYN_RECV, FIN_WAIT1, FIN_WAIT2)


class Socket(NamedTuple):
    is_in_benchs_network: bool
    port: int
    peer: bytes  # An IPv4 address comes mapped into IPv6.
    peer_port: int  # 0 without a peer.


def is_loopback(address: bytes) -> bool:
    return address.startswith(network.MAPPED_IPV4 + b"\x7f") or address == bytes(15) + b"\x01"


def _as_ipv6(address: bytes) -> bytes:
    return network.MAPPED_IPV4 + address if len(address) == 4 else address


def listed() -> dict[int, Socket]:
    """By inode, those in the bench's network that listen or are connected. One that is only bound isn't listed."""
    found = {}
    for row in (row for name in ("tcp", "tcp6") for row in network.rows(name)[1:] if row[9] != "0"):
        digits, _, peer_port = row[2].partition(":")
        peer = b"".join(struct.pack("=I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
        port, has_peer = int(row[1].partition(":")[2], 16), int(row[3], 16) in WITH_A_PEER
        found[int(row[9])] = Socket(True, port, _as_ipv6(peer), int(peer_port, 16) if has_peer else 0)
    return found


@cache
def file_system() -> tuple[int, int]:
    """Of all sockets. The file that names a Unix socket has the same type, but lies elsewhere."""
    with socket.socket(socket.AF_UNIX) as probe:
        return statx.status(b"", probe.fileno()).file_system


def is_tcp(thread: int, number: int) -> bool:
    """Of a descriptor on a socket. Multipath TCP counts."""
    return b"TCP" in os.getxattr(f"/proc/{thread}/fd/{number}", "system.sockprotoname")


def _is_in_benchs_network(descriptor: int, thread: int) -> bool:
    try:
        namespace = fcntl.ioctl(descriptor, SIOCGSKNS)
    except PermissionError:  # Without root, the thread's network stands in for its socket's.
        return os.path.samefile(f"/proc/{thread}/ns/net", "/proc/self/ns/net")
    try:
        return os.path.samestat(os.fstat(namespace), os.stat(network.NAMESPACE))
    except PermissionError:  # A user's own keeper, and a network of that user's making.
        return False
    finally:
        os.close(namespace)


def describe(copy: int, thread: int) -> Socket:
    """From a copy of a thread's descriptor, which stays open."""
    one = socket.socket(fileno=copy)
    try:
        if one.family not in (socket.AF_INET, socket.AF_INET6):
            raise FileNotFoundError("another file has taken the socket's place")
        peer, peer_port = b"", 0
        if one.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] in WITH_A_PEER:
            host, peer_port = one.getpeername()[:2]
            peer = _as_ipv6(socket.inet_pton(one.family, host.partition("%")[0]))
        return Socket(_is_in_benchs_network(copy, thread), one.getsockname()[1], peer, peer_port)
    finally:
        one.detach()
