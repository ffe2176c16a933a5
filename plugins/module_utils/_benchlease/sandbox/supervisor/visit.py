"""A later process in a running sandbox. It takes on what the verdict says of the workload, and decides nothing anew."""

from __future__ import annotations

import os
import time

from ... import quick_json
from ...errors import CANNOT_RUN, BenchleaseError
from ...kernel import procfs
from ...kernel.descriptors import memfd_create
from ..plan import SEAL_VARIABLE, VERDICT, VISIT_VARIABLE, verdict_in
from . import ruleset, workload

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..plan import Visit

VERDICT_SECONDS = 30


def main() -> int:
    visit: Visit = quick_json.loads(os.environ[VISIT_VARIABLE])
    try:
        _carry_out(visit)
    except Exception as failure:
        error = BenchleaseError.of(failure)
        if "error_prefix" in visit:
            _say(visit["error_prefix"], error.as_dict())
        else:
            workload.refuse(error)
        return CANNOT_RUN.get(error.code, workload.REFUSED)
    return 0


def _say(prefix: str, fields: object) -> None:
    os.write(1, f"{prefix}{quick_json.dumps(fields)}\n".encode())


def _carry_out(visit: Visit) -> None:
    if "stdin" in visit:
        _take_as_stdin(visit["stdin"])
    verdict = _await_verdict()
    process = verdict["process"]
    workload.take_account(*process["account"])
    _enter(os.path.join(process["directory"], visit.get("directory") or ""))
    if "locate" in visit:
        from .locating import obstacles  # A command needn't wait for its imports.

        _say("", obstacles(visit["locate"]))
        return
    ruleset.enforce_again(verdict["rules"])
    workload.become(visit["command"], {**process["environment"], **visit["environment"]})


def _await_verdict() -> dict[str, Any]:
    """The container may have started a moment ago."""
    deadline = time.monotonic() + VERDICT_SECONDS
    while time.monotonic() < deadline:
        if os.path.isfile(VERDICT) and (verdict := verdict_in(procfs.read(VERDICT), os.environ[SEAL_VARIABLE])):
            return verdict
        time.sleep(0.02)
    raise BenchleaseError("supervisor_failed", f"there is no verdict in {VERDICT}", "Restart the sandbox.")


def _take_as_stdin(path: str) -> None:
    """A copy in memory can be reopened as /dev/stdin, which a file of the supervisor's couldn't."""
    with open(memfd_create("stdin"), "w+b") as copy:
        copy.write(procfs.read(path))
        copy.seek(0)
        os.dup2(copy.fileno(), 0)
    os.unlink(path)


def _enter(directory: str) -> None:
    try:
        os.chdir(directory)
    except OSError as error:
        from .grants import unreachable

        raise unreachable("the working directory", directory, error) from None
