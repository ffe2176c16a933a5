"""What a lease costs while it stands, and how soon it passes on."""

import json
from collections.abc import Iterator
from pathlib import Path

from lab import Bench, playbooks, progress

from .timing import Budget, Comparison

NODES = 1000


def _measure(bench: Bench, what: str) -> dict[str, float]:
    script = Path(__file__).with_name("on_bench.py").read_text()
    return dict(json.loads(bench.run(f"python3 - {what}", stdin=script).stdout))


def compare(bench: Bench) -> Iterator[Comparison | Budget]:
    progress("Timing hand-overs and opens")
    worst = _measure(bench, "deaths")
    yield Budget("from a holder's death until its target is free", worst["free"] * 1000, 250, "ms")
    yield Budget("from a holder's death until a waiter's command runs", worst["running"] * 1000, 250, "ms")

    bench.run(f"mkdir /dev/many; for minor in $(seq {NODES}); do mknod /dev/many/$minor c 240 $minor; done")
    many = {"devices": [f"/dev/many/{minor + 1}" for minor in range(NODES)], "ports": [3121], "require_lease": True}
    playbooks.task(bench, "lease_confine_setup", {"targets": {"many": many}})
    bench.run("cat /dev/many/1 2>&1 | grep 'not permitted'")
    titles = {
        "opens": f"opening an unleased device, {NODES:,} nodes guarded",
        "connects": "a connect, another port guarded",
    }
    for what, title in titles.items():
        times = _measure(bench, what)
        yield Comparison(title, times["setup"], "the same with no guard, the floor", times["teardown"], goal=1 / 1.05)
    playbooks.play(bench)
