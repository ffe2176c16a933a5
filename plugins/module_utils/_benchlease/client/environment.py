"""The environment that a leased command starts with, and the shims that it finds on its PATH."""

from __future__ import annotations

import os
import sys

from ..config import locations
from ..errors import BenchleaseError
from ..kernel import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SHIMS = os.fsencode(locations.SHIMS)
# With these, tmux and screen would have a server outside the lease open their windows.
OF_A_MULTIPLEXER = (b"TMUX", b"TMUX_PANE", b"STY")


def for_command(variables: dict[str, str], own: Mapping[bytes, bytes] | None = None) -> dict[bytes, bytes]:
    """The caller's `own`, with a lease's variables. An enclosing lease's go, or they would name the wrong board."""
    ours = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    dropped = {*ours, *OF_A_MULTIPLEXER}
    inherited = {name: value for name, value in (own or procfs.initial_environment()).items() if name not in dropped}
    environment = {**inherited, **{name: value for name, value in ours.items() if value}}
    path = _path_without_shims(environment)
    homes = {os.fsencode(name): os.fsencode(locations.shim_directory(name)) for name in locations.SHIMMED}
    if shims := [home for name, home in homes.items() if _find(name, [home]) and _find(name, path)]:
        environment[b"PATH"] = b":".join([*shims, *path])
    return environment


def _path_without_shims(environment: dict[bytes, bytes]) -> list[bytes]:
    path = environment.get(b"PATH")
    return [directory for directory in path.split(b":") if os.path.dirname(directory) != SHIMS] if path else []


def _find(program: bytes, directories: list[bytes]) -> list[bytes]:
    candidates = (os.path.join(directory or b".", program) for directory in directories)
    return [path for path in candidates if os.access(path, os.X_OK) and os.path.isfile(path)]


def behind_shim(program: bytes, environment: dict[bytes, bytes]) -> bytes:
    """The path of the real program, for its shim."""
    for path in _find(program, _path_without_shims(environment)):
        if not os.path.samefile(path, sys.argv[0]):
            return path
    message = f"can't run {program.decode()}: it isn't on PATH"
    raise BenchleaseError("command_not_found", message, "Install it, or check PATH.")
