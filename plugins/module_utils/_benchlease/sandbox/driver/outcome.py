"""How a workload fares: whether it stays up after its start, and what it ended with."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ...errors import BenchleaseError
from ..record import Sandbox
from . import container, diagnosis
from .api import Client

if TYPE_CHECKING:
    from ..advice import Advice
    from .request import Request

START_SECONDS = 0.5
RECOVERY_SECONDS = 10  # Docker, too, takes a container that has run for this long to be out of its loop.
MOST_RESTARTS = 3
PAUSE_SECONDS = 0.05


class WorkloadError(BenchleaseError):
    def __init__(self, msg: str, advice: list[Advice], outcome: dict[str, object]) -> None:
        super().__init__("workload_failed", msg, " ".join(one.for_task() for one in advice) or "See `output`.")
        self.advice, self.outcome = advice, outcome


def of(client: Client, sandbox: Sandbox, status: int, since: float) -> dict[str, Any]:
    """The fields of a task's result."""
    tail, now = container.output(client, sandbox, since), Sandbox(client.inspect(sandbox.id))
    return {"status": status, "output": tail.text(), "truncated": tail.is_cut, "container": now.shown()}


def failure(
    client: Client, request: Request, verdict: dict[str, Any] | None, what: str, outcome: dict[str, Any]
) -> WorkloadError:
    state, output = outcome["container"]["State"], outcome["output"]
    found = diagnosis.explain(client, request, verdict, state, output) if verdict else []
    return WorkloadError(f"{request.name} {what}", found, outcome)


def require_alive(client: Client, sandbox: Sandbox, request: Request, seconds: float) -> None:
    """Watch it for so long, or if it has just been restarted for longer. One that has exited 0 for good is fine."""
    deadline, first = time.monotonic() + seconds, sandbox.details["RestartCount"]
    while True:
        details = client.inspect(sandbox.id)
        state, restarts = details["State"], details["RestartCount"]
        is_up = state["Running"] and not state.get("Restarting")
        will_restart = state.get("Restarting") or details["HostConfig"]["RestartPolicy"]["Name"] in (
            "always",
            "unless-stopped",
        )
        if not (is_up or will_restart or state["ExitCode"]):
            return
        if not is_up or restarts >= first + MOST_RESTARTS:
            break
        if time.monotonic() >= deadline and not (restarts and _uptime(client, state) < RECOVERY_SECONDS):
            return
        time.sleep(PAUSE_SECONDS)
    verdict = container.read_verdict(client, sandbox)  # Its supervisor may be what fails.
    what = "is in a restart loop: it last exited" if restarts or state.get("Restarting") else "has crashed: it exited"
    since = 0 if restarts else container.end_of_earlier_output(sandbox)
    raise failure(
        client, request, verdict, f"{what} {state['ExitCode']}", of(client, sandbox, state["ExitCode"], since)
    )


def _uptime(client: Client, state: dict[str, Any]) -> float:
    return container.now(client) - container.seconds(state["StartedAt"])
