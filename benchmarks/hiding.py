"""What hiding the other targets' cables costs. Only QEMU has cables."""

from collections.abc import Iterator

from lab import QemuBench, progress, releases

from .timing import Comparison, medians_on


def compare() -> Iterator[Comparison]:
    progress("Timing a run that hides a cable, in QEMU")
    with QemuBench("hiding") as bench:
        releases.install(bench)
        commands = {name: (":", f"benchlease run {name} -- true") for name in ("cable1", "kv260")}
        (times,) = medians_on([bench], "alice", commands, rounds=3)
    yield Comparison(
        "`run -- true` that hides a cable, in QEMU", times["cable1"], "one that needn't", times["kv260"], 1 / 1.5
    )
