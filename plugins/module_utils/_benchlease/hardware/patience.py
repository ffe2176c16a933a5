"""Jobs that another process could hold up for good, done so that it holds up nothing else."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping

TICK_SECONDS = 0.05
PATIENCE_TICKS = 60  # Not a deadline, which a pause of this whole process would use up.

Name = tuple[int, str]  # The pid that a job is about, and the kind of job.

_lock = threading.Lock()
_stuck: set[Name] = set()


class _Crew:
    def __init__(self, jobs: Mapping[Name, Callable[[], None]]) -> None:
        self.waiting = deque(job for job in jobs.items() if job[0] not in _stuck)
        self.running: set[Name] = set()
        self.done: set[Name] = set()
        self.errors: list[Exception] = []
        self.finished = threading.Event()

    def hire(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with _lock:
                if not self.waiting:
                    if not self.running:
                        self.finished.set()
                    return
                name, job = self.waiting.popleft()
                self.running.add(name)
            try:
                job()
            except Exception as error:
                self.errors.append(error)
            with _lock:
                self.running.remove(name)
                self.done.add(name)
                _stuck.discard(name)


def run(jobs: Mapping[Name, Callable[[], None]]) -> set[Name]:
    """Returns the names of the jobs that didn't get done. While one is stuck, later ones of its name aren't started."""
    crew, idle_ticks, done = _Crew(jobs), 0, 0
    if crew.waiting:
        crew.hire()
        while not crew.finished.wait(TICK_SECONDS) and idle_ticks < PATIENCE_TICKS:
            if len(crew.done) > done:
                idle_ticks, done = 0, len(crew.done)
            elif crew.waiting:
                crew.hire()
            else:
                idle_ticks += 1
    if crew.errors:
        raise crew.errors[0]
    with _lock:
        _stuck.update(crew.running)
        return jobs.keys() - crew.done
