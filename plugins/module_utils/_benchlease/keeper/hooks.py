"""The process of a hook. It outlives the keeper, and leaves its output and its status in files."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..config.locations import SYSTEM_ENVIRONMENT, Places
from ..errors import printable
from ..kernel import files, procfs

# It waits for a line, which comes when the guard lets it in. Without a cgroup, only the trap can stop its command.
WRAPPER = """read go || { echo unstarted >"$0"; exit; }
{ echo 0 >/proc/self/oom_score_adj; } 2>&-
trap 'trap - TERM; kill 0' TERM
"$@" </dev/null &
wait $!
echo $? >"$0"
"""
TAIL_BYTES = 300


class Outcome(NamedTuple):
    has_started: bool
    status: int | None  # None if it was killed.
    output: str  # The end of it, as one line.


class Hook:
    def __init__(self, places: Places, kind: str, target: str) -> None:
        self._is_own = places.is_own
        self._log, self._status = (f"{places.state}/hooks/{target}.{kind}.{end}" for end in ("log", "status"))

    def spawn(self, command: Sequence[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """The command starts when the process gets a line on its standard input."""
        os.makedirs(os.path.dirname(self._log), 0o700, exist_ok=True)
        for path in (self._log, self._status):
            files.remove(path)
        given = {name: os.fsdecode(value.encode(errors="replace")) for name, value in variables.items() if value}
        with open(self._log, "ab") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", WRAPPER, self._status, *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                env={**(os.environ if self._is_own else SYSTEM_ENVIRONMENT), **given},
                start_new_session=True,
                bufsize=0,
            )

    def outcome(self) -> Outcome:
        status, tail = b"", b""
        with suppress(FileNotFoundError):
            status = procfs.read(self._status).strip()
        with suppress(FileNotFoundError), open(self._log, "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
            tail = log.read(TAIL_BYTES)
        lines = filter(None, map(str.strip, tail.decode(errors="replace").splitlines()))
        return Outcome(status != b"unstarted", int(status) if status.isdigit() else None, printable(" | ".join(lines)))
