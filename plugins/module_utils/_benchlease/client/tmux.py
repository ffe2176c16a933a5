"""The shim for tmux, which keeps its panes in the lease."""

from __future__ import annotations

import _socket
import os
import sys

from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from .environment import behind_shim

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TARGETS = b"BENCHLEASE_TARGETS"
BUS = b"DBUS_SESSION_BUS_ADDRESS"


def main(arguments: list[str]) -> int:
    """Run the real tmux so that its panes stay in this process's lease. Returns only if that fails."""
    environment = procfs.initial_environment()
    try:
        tmux = behind_shim(b"tmux", environment)
        if lease := _lease_of(os.getpid()):
            if not environment.get(b"TMUX"):
                arguments = ["-L", _server_name(environment, lease), *arguments]  # The user's -L or -S overrides it.
            environment = _with_hidden_bus(environment, tmux)
        spawn.become([os.fsdecode(tmux), *arguments], environment)
    except BenchleaseError as error:
        return error.report(False)


def _lease_of(pid: int) -> str:
    """The id of the innermost lease whose cgroup holds the process. Empty if there is none."""
    _, found, rest = procfs.read(f"/proc/{pid}/cgroup").rpartition(b"/benchlease-")
    number = rest.partition(b"-")[0]
    return number.decode() if found and number.isdigit() else ""


def _server_name(environment: dict[bytes, bytes], lease: str) -> str:
    """`lease-TARGET`, unless a server outside the lease has that name."""
    name = f"lease-{os.fsdecode(environment.get(TARGETS, b'')).partition(' ')[0] or lease}"
    directory = os.fsdecode(environment.get(b"TMUX_TMPDIR") or b"/tmp")
    server = _socket.socket(_socket.AF_UNIX)
    try:
        server.setblocking(False)
        server.connect(f"{directory}/tmux-{os.getuid()}/{name}")
        pid = int.from_bytes(server.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 4), sys.byteorder)
        return name if _lease_of(pid) == lease else f"{name}-{lease}"
    except OSError:
        return name
    finally:
        server.close()


def _with_hidden_bus(environment: dict[bytes, bytes], tmux: bytes) -> dict[Any, bytes]:
    """Keep the user's bus from tmux, which from 3.4 has systemd move each pane out of the lease, but not from panes.

    The variable is passed twice, under a str and a bytes key. libsystemd reads the first, and tmux hands on the last.
    """
    runtime = environment.get(b"XDG_RUNTIME_DIR")
    if not (address := environment.get(BUS) or (runtime and b"unix:path=%s/bus" % runtime)):
        return environment
    others = {name: value for name, value in environment.items() if name != BUS}
    hidden: dict[Any, bytes] = {BUS.decode(): b"disabled:", **others}
    return hidden if _is_script(tmux) else {**hidden, BUS: address}  # A shell would keep only the last.


def _is_script(path: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False
