"""What the workload's user finds at a path, to explain a denial."""

from __future__ import annotations

import errno
import os
import stat

from ...cdi import paths
from ...kernel import spawn
from .. import advice
from . import inspection
from .image_paths import listing, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..plan import Place


def examine(path: str) -> Place:
    real_path = os.path.realpath(path)
    nearest = next(filter(os.path.exists, paths.with_parents(real_path)))
    status, modes = os.stat(nearest), {"r": os.R_OK, "w": os.W_OK, "x": os.X_OK}
    return {
        "path": path,
        "real_path": real_path,
        "nearest": nearest,
        "is_directory": stat.S_ISDIR(status.st_mode),
        "mode": stat.S_IMODE(status.st_mode),
        "uid": status.st_uid,
        "gid": status.st_gid,
        "allowed": "".join(letter for letter in modes if inspection.denial(nearest, modes[letter]) != errno.EACCES),
    }


def mode_hint(path: str) -> str:
    """Empty unless a directory's mode keeps the user from the path."""
    found = advice.for_closed_directory(examine(path), os.getuid())
    return found.for_task() if found else ""


def verify_runnable(program: str, environment: dict[str, str]) -> None:
    """Once the verdict is out, a failed exec may come too late for the task."""
    places = environment.get("PATH", os.defpath).split(":")
    problem, candidates = errno.ENOENT, [program] if "/" in program else [os.path.join(x, program) for x in places]
    for candidate in filter(os.path.isfile, candidates):
        problem = errno.EACCES
        try:
            os.close(os.open(candidate, os.O_RDONLY))
        except PermissionError:
            continue
        if os.access(candidate, os.X_OK):
            return
    error = spawn.cannot_execute(program, OSError(problem, os.strerror(problem)))
    error.hint = next(filter(None, map(mode_hint, candidates)), error.hint)
    raise error


def find_module(name: str, command: list[str], environment: dict[str, str]) -> str | None:
    """A Python module's file or directory. Python skips a directory that it can't list, and says nothing."""
    programs = [*environment.get("PATH", "").split(":"), os.path.dirname(command[0]), "/root/.local/bin"]
    versions = [path for place in programs for path in listing(f"{os.path.dirname(place)}/lib") if "/python3" in path]
    sites = [f"{path}/{kind}-packages" for path in versions for kind in ("site", "dist")]
    files = [path for site in sites for path in listing(site) if path.endswith((".pth", ".egg-link"))]
    editable = [line.strip() for path in files for line in text_of(path).splitlines() if line.startswith("/")]
    scripts = [os.path.dirname(os.path.realpath(word)) for word in command if word.endswith(".py")]
    places = (*scripts, *environment.get("PYTHONPATH", "").split(":"), *editable, *sites)
    candidates = (os.path.join(place, name + suffix) for place in places for suffix in ("", ".py"))
    return next(filter(os.path.exists, candidates), None)


def obstacles(path: str) -> dict[str, object]:
    """Where the path leads, and what would stop the workload's user there even with a rule."""
    place: dict[str, object] = {"real_path": os.path.realpath(path), "obstacle": None}
    try:
        status, is_read_only = os.stat(path), os.statvfs(path).f_flag & os.ST_RDONLY
    except OSError as error:
        return {**place, "obstacle": f"uid {os.getuid()} can't reach it: {error.strerror}"}
    denials = {verb: inspection.denial(path, mode) for verb, mode in (("read", os.R_OK), ("write", os.W_OK))}
    refused = [verb for verb, cause in denials.items() if cause]
    is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
    if is_device and errno.EPERM in denials.values():
        numbers = os.major(status.st_rdev), os.minor(status.st_rdev)
        if len(refused) == len(denials):
            place.update(obstacle="device {}:{} is closed to this sandbox".format(*numbers), closed=numbers)
        else:  # A lease closes a node for both.
            place["obstacle"] = f"the daemon doesn't let this container {refused[0]} it"
    elif is_read_only and "read" not in refused and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        place["obstacle"] = "it is mounted read-only"
    elif refused:
        owner = f"mode {status.st_mode & 0o7777:04o} and owner {status.st_uid}:{status.st_gid}"
        place["obstacle"] = f"its {owner} don't let uid {os.getuid()} {' or '.join(refused)} it"
    return place
