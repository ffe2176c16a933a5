"""The slow steps of a lease's end: killing its processes, removing its slice, and asking a sandbox's engine."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from ..errors import BenchleaseError
from ..guard import cgroups
from ..hardware import engines
from ..kernel import cgroup
from ..rules import deadlines
from ..rules.bench import Bench
from ..rules.lease import Lease, State
from .threads import in_thread, start_task

RETRY_SECONDS = 1
STOP_SECONDS = 2


class _Job(NamedTuple):
    name: str
    work: Callable[[], bool]  # It runs in a thread.
    rule: Callable[[Bench, Lease, bool], None] | None = None  # It gets the outcome.


def _due(bench: Bench, lease: Lease) -> Iterator[_Job]:
    for run in (run for run in deadlines.runs_to_stop(bench, lease) if run.cgroup_id):
        yield _Job(run.cgroup, partial(cgroup.destroy, run.cgroup, STOP_SECONDS))
    if lease.sandbox and lease.state is State.ENDING:
        yield _Job("slice", partial(cgroup.destroy, lease.sandbox.slice, STOP_SECONDS))
    elif lease.sandbox and lease.state is State.CLEANING:
        yield _Job("slice", partial(cgroups.remove_slice, lease.sandbox.slice, STOP_SECONDS), deadlines.hear_clean_up)
    elif lease.sandbox and deadlines.is_sandbox_in_doubt(bench, lease):
        yield _Job("engine", partial(engines.is_stopped_for_good, lease.sandbox), deadlines.hear_engine)


class Jobs:
    """Each job ends with a reconcile, which starts it again if it is still due."""

    def __init__(self, change: Callable[[], AbstractContextManager[Bench]], reconcile: Callable[[], None]) -> None:
        self._change, self._reconcile = change, reconcile
        self._running: set[tuple[int, str]] = set()
        self.faults: dict[int, BenchleaseError] = {}  # By lease, until the job is tried again.

    def start_due(self, bench: Bench, lease: Lease) -> None:
        for job in _due(bench, lease):
            if (lease.id, job.name) not in self._running:
                self._running.add((lease.id, job.name))
                start_task(self._run(lease.id, job))

    async def _run(self, lease_id: int, job: _Job) -> None:
        try:
            outcome = await in_thread(job.work)
            if job.rule:
                with self._change() as bench:
                    if lease := bench.leases.get(lease_id):
                        job.rule(bench, lease, outcome)
        except Exception as error:
            self.faults[lease_id] = BenchleaseError.of(error).copy()
            self._reconcile()
            await asyncio.sleep(RETRY_SECONDS)
            self.faults.pop(lease_id, None)
        self._running.remove((lease_id, job.name))
        self._reconcile()
