"""The slow steps of a lease: stopping its processes, doing its chores, and seeing whether it is still in use."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from ..errors import BenchleaseError
from ..guard import cgroups, stopping
from ..hardware import engines, openers
from ..kernel import cgroup
from ..rules import chores, deadlines, idleness, reports
from ..rules.bench import Bench
from ..rules.lease import Chore, Lease, Run, State
from .threads import in_thread, start_task

RETRY_SECONDS = 1
STOP_SECONDS = 2


class _Job(NamedTuple):
    name: str
    work: Callable[[], Any]  # It runs in a thread.
    rule: Callable[[Bench, Lease, Any], None] | None = None  # It gets the outcome.


def _wait_and_remove(place: str, seconds: float, kill: Callable[[str, float], bool]) -> None:
    if stopping.wait_until_empty(place, seconds):
        kill(place, STOP_SECONDS)


def _stop_containers(directory: str, grace: int) -> list[str]:
    """Returns a name for each."""
    below = (path for path in cgroup.subtree(directory) if os.path.dirname(path) == directory)
    found = {path: container for path in below if (container := engines.container_at(path))}
    for path, (engine, container_id) in found.items():
        engines.stop(engine, container_id, grace, otherwise=partial(stopping.terminate, path, ()))
    return [f"container {container_id[:12]}" for _, container_id in found.values()]


def _kill_containers(directory: str, seconds: float) -> bool:
    """Through their engines first, which with no grace haven't been told yet."""
    if _stop_containers(directory, 0):
        stopping.wait_until_empty(directory, seconds)
    return cgroups.remove_slice(directory, seconds)


def _step_to_stop(bench: Bench, lease: Lease, place: str, signalled: float | None, run: Run | None = None) -> _Job:
    """SIGTERM, then the grace, then SIGKILL."""
    is_background = run and not (run.is_hook or bench.is_alive(run.boot, run.command))
    kill = _kill_containers if run and run.is_slice else stopping.kill

    def hear(bench: Bench, lease: Lease, members: list[object]) -> None:
        deadlines.hear_of_signals(bench, lease, place, reports.listed(members) if is_background else "")

    if signalled is None and run and run.is_slice:
        return _Job(f"terminate {place}", partial(_stop_containers, place, bench.grace_of(lease)), hear)
    if signalled is None:
        # They would pass it on again. Only a hook without a cgroup depends on that.
        runners = {one.runner for other in bench.holders() for one in other.runs if not one.is_its_own_runner} - {place}
        return _Job(f"terminate {place}", partial(stopping.terminate, place, runners), hear)
    if seconds := deadlines.grace_left(bench, lease, signalled):
        return _Job(f"wait {place}", partial(_wait_and_remove, place, seconds, kill))
    return _Job(f"kill {place}", partial(kill, place, STOP_SECONDS))


def _has_open(bench: Bench, lease: Lease) -> bool:
    """Without the guard, the holder can use the hardware from anywhere."""
    found = openers.find(bench, lease.targets, is_thorough=False)
    return any(not opener.pid or opener.is_in_lease(lease) or not bench.mode.variant for opener in found)


def _due(bench: Bench, lease: Lease, opened_at: Callable[[int], float]) -> Iterator[_Job]:
    for run in (run for run in deadlines.runs_to_stop(bench, lease) if not run.is_only_a_client):
        yield _step_to_stop(bench, lease, run.place, run.signalled, run)
    if lease.sandbox and lease.state is State.ENDING:
        yield _step_to_stop(bench, lease, lease.sandbox.slice, lease.sandbox.signalled)
    elif lease.sandbox and deadlines.is_sandbox_in_doubt(bench, lease):
        yield _Job("engine", partial(engines.is_stopped_for_good, lease.sandbox), deadlines.hear_engine)
    if idleness.seconds_to_look(bench, lease) <= 0:

        def hear(bench: Bench, lease: Lease, is_open: bool) -> None:
            idleness.hear_look(bench, lease, is_open, opened_at(lease.id))

        yield _Job("idleness", partial(_has_open, bench, lease), hear)


class Jobs:
    """Each job ends with a reconcile, which starts it again if it is still due."""

    def __init__(
        self,
        change: Callable[[], AbstractContextManager[Bench]],
        reconcile: Callable[[], None],
        carry_out: Callable[[Lease, Chore], Awaitable[None]],
        opened_at: Callable[[int], float],
    ) -> None:
        self._opened_at = opened_at
        self._change, self._reconcile, self._carry_out = change, reconcile, carry_out
        self._running: set[tuple[int, str]] = set()
        self.faults: dict[int, BenchleaseError] = {}  # By lease, until the job is tried again.

    def start_due(self, bench: Bench, lease: Lease) -> None:
        for job in _due(bench, lease, self._opened_at):
            self._start(lease.id, job.name, partial(self._work, lease.id, job))
        if chore := chores.due(bench, lease):
            self._start(lease.id, "chore", partial(self._carry_out, lease, chore))

    def is_signalling(self, lease: Lease, run: Run) -> bool:
        """Such a run stays though it is empty, or nobody would hear what was stopped."""
        return run.signalled is None and (lease.id, f"terminate {run.place}") in self._running

    def _start(self, lease_id: int, name: str, work: Callable[[], Awaitable[None]]) -> None:
        if (lease_id, name) not in self._running:
            self._running.add((lease_id, name))
            start_task(self._run(lease_id, name, work))

    async def _work(self, lease_id: int, job: _Job) -> None:
        outcome = await in_thread(job.work)
        if job.rule:
            with self._change() as bench:
                if lease := bench.leases.get(lease_id):
                    job.rule(bench, lease, outcome)

    async def _run(self, lease_id: int, name: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            self.faults[lease_id] = BenchleaseError.of(error).copy()
            self._reconcile()
            await asyncio.sleep(RETRY_SECONDS)
            self.faults.pop(lease_id, None)
        self._running.remove((lease_id, name))
        self._reconcile()
