"""The environment that a leased command starts with, and the shim for tmux that it finds on its PATH."""

from __future__ import annotations

import _socket
import os
import sys

from ..config import locations
from ..errors import BenchleaseError
from ..kernel import procfs, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TARGETS = b"BENCHLEASE_TARGETS"
BUS = b"DBUS_SESSION_BUS_ADDRESS"
SHIMS = os.fsencode(locations.SHIMS)
# With these, tmux and screen would have a server outside the lease open their windows.
OF_A_MULTIPLEXER = (b"TMUX", b"TMUX_PANE", b"STY")


def for_command(variables: dict[str, str]) -> dict[bytes, bytes]:
    """The caller's, with a lease's variables. Those of an enclosing lease go, or they would name the wrong board."""
    ours = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    dropped = {*ours, *OF_A_MULTIPLEXER}
    inherited = {name: value for name, value in procfs.initial_environment().items() if name not in dropped}
    path = _path_without_shims(inherited)
    if _find_tmux(path) and _find_tmux([SHIMS]):
        inherited[b"PATH"] = b":".join([SHIMS, *path])
    return {**inherited, **{name: value for name, value in ours.items() if value}}


def _path_without_shims(environment: dict[bytes, bytes]) -> list[bytes]:
    path = environment.get(b"PATH")
    return [directory for directory in path.split(b":") if directory != SHIMS] if path else []


def _find_tmux(directories: list[bytes]) -> list[bytes]:
    candidates = (os.path.join(directory or b".", b"tmux") for directory in directories)
    return [path for path in candidates if os.access(path, os.X_OK) and os.path.isfile(path)]


def become_tmux(arguments: list[str]) -> int:
    """The shim: run the real tmux so that its panes stay in this process's lease. Returns only if that fails."""
    environment = procfs.initial_environment()
    try:
        tmux = _real_tmux(environment)
        if lease := _lease_of(os.getpid()):
            if not environment.get(b"TMUX"):
                arguments = ["-L", _server_name(environment, lease), *arguments]  # The user's -L or -S overrides it.
            environment = _with_hidden_bus(environment, tmux)
        spawn.become([os.fsdecode(tmux), *arguments], environment)
    except BenchleaseError as error:
        return error.report(False)


def _real_tmux(environment: dict[bytes, bytes]) -> bytes:
    for path in _find_tmux(_path_without_shims(environment)):
        if not os.path.samefile(path, sys.argv[0]):
            return path
    raise BenchleaseError("command_not_found", "can't run tmux: it isn't on PATH", "Install it, or check PATH.")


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
