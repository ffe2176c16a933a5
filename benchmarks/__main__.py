"""Print every figure, or the named parts. docs/performance.md has the main ones."""

import argparse
from collections.abc import Callable, Iterator

from lab import Bench, new_bench, playbooks

from . import commands, files, fleet, guard, hiding, plays, queue, resolver, sandboxes
from .timing import HEADER, Budget, Comparison

PARTS: dict[str, Callable[[Bench], Iterator[Comparison | Budget]]] = {
    "commands": commands.compare,
    "sizes": commands.compare_sizes,
    "guard": guard.compare,
    "queue": lambda _: queue.compare(),
    "hiding": lambda _: hiding.compare(),
    "plays": plays.compare,
    "sandboxes": sandboxes.compare,
    "resolver": lambda _: resolver.compare(),
    "files": files.compare,
    "fleet": fleet.compare_commands,
    "fleet-plays": fleet.compare_plays,
}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
chosen = parser.parse_args().only

with new_bench("benchmarks") as bench:
    bench.run("lab-import-busybox")
    playbooks.play(bench)
    print(HEADER)
    for name in chosen:
        for comparison in PARTS[name](bench):
            print(comparison.row(), flush=True)
