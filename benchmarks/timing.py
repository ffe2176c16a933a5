"""Medians of interleaved runs, and the table that shows them."""

import json
import shlex
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from lab import Bench

ROUNDS, RUNS = 8, 4


class Comparison(NamedTuple):
    ours: str
    our_seconds: float
    other: str
    other_seconds: float
    goal: float | None = None  # How many times as fast as the other we mean to be.

    def row(self) -> str:
        ratio = self.other_seconds / self.our_seconds
        verdict = "" if self.goal is None else f"{self.goal:.3g}, {'met' if ratio >= self.goal else 'MISSED'}"
        cells = [self.ours, _time(self.our_seconds), self.other, _time(self.other_seconds), f"{ratio:.2f}", verdict]
        return f"| {' | '.join(cells)} |"


class Budget(NamedTuple):
    """A figure whose goal is a limit, and not a ratio."""

    ours: str
    value: float
    limit: float | None
    unit: str

    def row(self) -> str:
        verdict = f"{self.limit:g} {self.unit}, {'met' if self.value <= self.limit else 'MISSED'}" if self.limit else ""
        return f"| {self.ours} | {self.value:.3g} {self.unit} | | | | {verdict} |"


HEADER = "| benchlease | time | beside | time | times as fast | goal |\n|---|--:|---|--:|--:|---|"


def _time(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def medians(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """The jobs take turns, so that a drift in the machine's speed hits all alike. A first round warms up."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def medians_on(
    benches: list[Bench], user: str, commands: dict[str, tuple[str, str]], rounds: int = ROUNDS
) -> list[dict[str, float]]:
    """Whole processes on each bench in turn. Each command comes after one that prepares for it, untimed."""
    words = [word for before, line in commands.values() for word in ("--prepare", f"sh -c '{before}; true'", line)]
    hyperfine = shlex.join(["hyperfine", "-N", "-w1", f"-r{RUNS}", "--export-json", "times.json", *words])
    times: list[dict[str, list[float]]] = [{name: [] for name in commands} for _ in benches]
    for _ in range(rounds):
        for bench, taken in zip(benches, times, strict=True):
            results = json.loads(bench.run(f"{hyperfine} >/dev/null && cat times.json", user).stdout)["results"]
            for name, result in zip(commands, results, strict=True):
                taken[name] += result["times"]
    return [{name: statistics.median(runs) for name, runs in taken.items()} for taken in times]
