"""What waiters cost, and how a long queue moves."""

import json
from collections.abc import Iterator
from pathlib import Path

from lab import new_bench, progress, releases

from .timing import Budget, Comparison

USERS = [f"user{number}" for number in range(8)]


def compare() -> Iterator[Comparison | Budget]:
    progress("Timing a queue of 500")
    with new_bench("queue") as bench:
        bench.run("; ".join(f"useradd {name}" for name in USERS))
        releases.install(bench, {"users": USERS, "targets": {"kv260": {"devices": ["/dev/lab/kv260"]}}})
        found = json.loads(
            bench.run("python3 -", stdin=Path(__file__).with_name("queue_on_bench.py").read_text()).stdout
        )
    for name, what in (("holder", "a running lease"), ("waiter", "a waiter"), ("one_of_many", "a waiter among 500")):
        yield Budget(f"{what}, PSS", found[name] / 1e6, 6, "MB")
    yield Budget("the keeper with 500 waiters, PSS", found["keeper"] / 1e6, None, "MB")
    yield Budget("500 waiters and the keeper, idle", found["idle"] * 100, 1, "% of a core")
    yield Budget("the most messages to one of 500 waiters", found["lines"], None, "lines")
    yield Comparison("a hand-over with 500 waiting", found["crowded"], "with one waiting", found["alone"], 1 / 1.5)
    yield Comparison("draining 500 waiters, for each", found["long"], "draining 50", found["short"])
