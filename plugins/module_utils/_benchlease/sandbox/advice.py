"""What to change so that a workload may use a path, as a task's option or as an option of `sandbox run`."""

from __future__ import annotations

import os

from .. import quick_json
from ..cdi import paths
from ..errors import printable
from . import rules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plan import Place

# By cure: how a task has it, and how the command does.
SPELLINGS = {
    "read_only": ("policy: {{read_only: [{}]}}", "--allow-read {}"),
    "read_write": ("policy: {{read_write: [{}]}}", "--allow-write {}"),
    "read_image": ("policy: {{read_image: true}}", "--read-image"),
    "user": ("user: {}", "--user {}"),
    "tmpfs": ("tmpfs: [{}]", "--tmpfs {}"),
    "device": ("cdi_devices: [ITS_ID]", "--device ITS_ID"),
    "memory": ("memory: MORE", "--memory MORE"),
}


class Advice:
    """`cures` has a value for each key of SPELLINGS that is needed."""

    def __init__(self, problem: str, **cures: str) -> None:
        self.problem, self.cures = problem, cures

    def for_task(self) -> str:
        def quoted(value: str) -> str:
            is_plain = not value.isdigit() and all(x.isascii() and (x.isalnum() or x in "/._-") for x in value)
            return value if is_plain else quick_json.dumps(value)

        return self._sentence([SPELLINGS[cure][0].format(quoted(value)) for cure, value in self.cures.items()])

    def for_command(self) -> str:
        import shlex

        return self._sentence([SPELLINGS[cure][1].format(shlex.quote(value)) for cure, value in self.cures.items()])

    def _sentence(self, lines: list[str]) -> str:
        cures = f" Add {' and '.join(f'`{line}`' for line in lines)}." if lines else ""
        return printable(f"{self.problem[0].upper()}{self.problem[1:]}.{cures}")


def _mode_problem(place: Place, uid: int, verb: str) -> str:
    owner = f"mode {place['mode']:04o} and owner {place['uid']}:{place['gid']}"
    return f"a file mode is in the way: {place['nearest']} has {owner}, so uid {uid} can't {verb} it"


def _owner(place: Place, uid: int) -> dict[str, str]:
    return {"user": str(place["uid"] or "root")} if place["uid"] != uid else {}


def for_closed_directory(place: Place, uid: int) -> Advice | None:
    """If the user can't even get to the path."""
    if place["is_directory"] and "x" not in place["allowed"]:
        return Advice(f"for {place['path']}, {_mode_problem(place, uid, 'enter')}", **_owner(place, uid))
    return None


def for_missing_rule(path: str, is_directory: bool, writes: bool) -> Advice:
    """`path` exists, and is a real path."""
    problem = f"no rule lets the workload {'write' if writes else 'read'} {path}"
    if paths.is_within(path, "/dev"):
        return Advice(f"{problem}, since no selected device has it", device="")
    if paths.is_within(path, os.path.dirname(paths.SUPERVISOR)):
        return Advice(f"{problem}, and none can")
    if path in paths.TOO_BROAD:
        if not writes:
            return Advice(problem, **({"read_only": path} if paths.is_kernels(path) else {"read_image": ""}))
        return Advice(problem, tmpfs=path) if path == "/run" else Advice(f"{problem}; have it write in a directory")
    directory = os.path.dirname(path)
    named = path if is_directory or directory in paths.TOO_BROAD or paths.is_kernels(path) else directory
    return Advice(problem, **{"read_write" if writes else "read_only": named})


def for_denial(place: Place, granted: list[dict[str, str]], uid: int, is_write: bool | None) -> Advice | None:
    """None if nothing there explains one. With `is_write` None, it isn't known what the workload tried."""
    if closed := for_closed_directory(place, uid):
        return closed
    # Whatever was looked at had no devices.
    path = place["real_path"] if paths.is_within(place["real_path"], "/dev") else place["nearest"]
    allowing = rules.covering(granted, path)
    if is_write is None:
        is_write = path != place["real_path"] or bool(allowing and "r" in place["allowed"])
    has_rule = any(("w" if is_write else "r") in rule["access"] for rule in allowing)
    found = None if has_rule else for_missing_rule(path, place["is_directory"], is_write)
    if path != place["nearest"] or ("w" if is_write else "r") in place["allowed"] or (found and "tmpfs" in found.cures):
        return found
    problem = _mode_problem(place, uid, "write" if is_write else "read")
    if not found:
        return Advice(f"for {place['path']}, {problem}", **_owner(place, uid))
    return Advice(
        f"for {place['path']}, {found.problem}, and {problem}",
        **found.cures,
        **(_owner(place, uid) if found.cures else {}),
    )
