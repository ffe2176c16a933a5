"""Print the table of docs/performance.md."""

from lab import new_bench, playbooks

from . import commands, plays, resolver
from .timing import HEADER

with new_bench("benchmarks") as bench:
    bench.run("lab-import-busybox")
    playbooks.play(bench)
    rows = [comparison.row() for part in (commands, plays) for comparison in part.compare(bench)]
rows += [comparison.row() for comparison in resolver.compare()]
print(HEADER, *rows, sep="\n")
