"""What is done to a lease's targets before its holder gets them, and before the next one does.

    preparing:  before_lease, appear    for each target with that hook; then tidy
    cleaning:   slice, tidy             then after_lease for each target with that hook, and tidy again

They go one at a time, and each stays in the ledger until it is done. So one that a crash cuts short is done again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..durations import as_text
from . import deadlines, queue
from .bench import Bench
from .lease import Chore, Drain, Lease, Run, State

BEFORE, AFTER = "before_lease", "after_lease"
APPEAR = "appear"  # Wait for the hardware that a hook has switched on.
TIDY = "tidy"  # Attach the kernel's drivers again, and when cleaning, clear what else is in the next holder's way.
SLICE = "slice"  # Have systemd forget a sandbox's.
FAILED = "failed"  # The event.


def command_of(bench: Bench, kind: str, name: str) -> list[str]:
    """Empty if the target has no such hook, or is no longer configured."""
    if not (target := bench.config["targets"].get(name)):
        return []
    return target["after_lease"] if kind == AFTER else target["before_lease"]


def timeout_of(bench: Bench, name: str) -> int:
    return target["hook_timeout"] if (target := bench.config["targets"].get(name)) else 0


def needs_preparing(bench: Bench, lease: Lease) -> bool:
    return not lease.is_used and any(command_of(bench, BEFORE, name) for name in lease.targets)


def prepare(bench: Bench, lease: Lease) -> None:
    hooked = [name for name in lease.targets if command_of(bench, BEFORE, name)]
    steps = (Chore(kind, name) for name in hooked for kind in (BEFORE, APPEAR))
    bench.update(lease, is_used=True, chores=(*steps, Chore(TIDY)))


def _cleaning(bench: Bench, lease: Lease) -> list[Chore]:
    hooks = [Chore(AFTER, name) for name in lease.targets if command_of(bench, AFTER, name)]
    of_targets = [Chore(TIDY), *hooks, *[Chore(TIDY)] * bool(hooks)] if lease.is_used else []
    return [Chore(SLICE)] * bool(lease.sandbox) + of_targets


def due(bench: Bench, lease: Lease) -> Chore | None:
    """The chore to carry out now. For a hook that has ended, that is to fetch its outcome."""
    for chore in lease.chores[:1]:
        if chore.process:
            return None if bench.is_alive(chore.boot, chore.process) else chore
        return None if lease.is_over and lease.runs else chore  # What the last hook left running goes first.
    return None


def _is_needless(bench: Bench, lease: Lease, chore: Chore, is_untidy: Callable[[Lease], object]) -> bool:
    if chore.kind == TIDY:
        return not is_untidy(lease)
    return bool(chore.target) and not chore.process and not command_of(bench, chore.kind, chore.target)


def _stop_if_late(bench: Bench, lease: Lease, chore: Chore) -> None:
    if not chore.is_late and bench.is_alive(chore.boot, chore.process) and seconds_left(bench, chore) <= 0:
        bench.update_runs(lease, (run for run in lease.runs if run.command == chore.process), is_stopping=True)
        bench.update(lease, chores=(replace(chore, is_late=True), *lease.chores[1:]))


def advance(bench: Bench, is_untidy: Callable[[Lease], object] = lambda _: False) -> None:
    """Take each step that needs no waiting for. A lease that has nothing to clean is gone at once."""
    for number in [lease.id for lease in bench.leases.values() if lease.is_over or lease.chores]:
        lease = bench.leases[number]
        is_empty = not (lease.runs or lease.chores or (lease.sandbox and lease.sandbox.slice in bench.alive))
        if lease.state is State.ENDING and is_empty:
            lease = bench.clean(lease, _cleaning(bench, lease))
        while (chore := due(bench, lease)) and _is_needless(bench, lease, chore, is_untidy):
            lease = bench.update(lease, chores=lease.chores[1:])
        if lease.chores:
            _stop_if_late(bench, lease, lease.chores[0])
        elif lease.state is State.CLEANING and not lease.runs:
            bench.remove(lease)


def seconds_left(bench: Bench, chore: Chore) -> float:
    """Until a hook is stopped."""
    return timeout_of(bench, chore.target) - (bench.clock.uptime - chore.started if chore.process else 0)


def seconds_to_next(bench: Bench) -> float:
    left = (seconds_left(bench, chore) for lease in bench.holders() for chore in lease.chores[:1] if chore.process)
    return min((seconds for seconds in left if seconds > 0), default=float("inf"))


def hear_start(bench: Bench, lease: Lease, chore: Chore, run: Run) -> None:
    started = replace(chore, process=run.command, boot=run.boot, started=bench.clock.uptime)
    bench.update(lease, runs=(*lease.runs, run), chores=(started, *lease.chores[1:]))


def hear_done(bench: Bench, lease: Lease) -> None:
    bench.update(lease, chores=lease.chores[1:])


def hear_interruption(bench: Bench, lease: Lease, chore: Chore) -> None:
    """A hook that a reboot or a crash has cut off runs again, unless nobody waits for it any more."""
    again = () if lease.is_over and chore.kind == BEFORE else (Chore(chore.kind, chore.target),)
    bench.update(lease, chores=(*again, *lease.chores[1:]))


def hear_outcome(bench: Bench, lease: Lease, chore: Chore, status: int | None, output: str) -> None:
    """`status` is None if the hook was killed. `output` is the end of what it printed."""
    if status == 0 and not chore.is_late:
        hear_done(bench, lease)
        return
    cause = "was killed" if status is None else f"exited with status {status}"
    cause = f"took longer than {as_text(timeout_of(bench, chore.target))}" if chore.is_late else cause
    fail(bench, lease, chore.kind, chore.target, f"{cause}: {output}" if output else cause)


def fail(bench: Bench, lease: Lease, hook: str, name: str, cause: str) -> None:
    """Drain a target for its hook's sake. A request by tag goes on to another target, in its old place."""
    hear_done(bench, lease)
    bench.drains.setdefault(name, Drain(name, hook, cause, bench.clock.now))
    bench.record("drained", [name], hook, cause)
    if lease.is_over:
        return
    successor = _successor(bench, lease) if lease.terms.pool and not lease.sandbox else None
    bench.end(
        bench.update(lease, token=None), FAILED, detail=f"{hook} of {name} {cause}"
    )  # The token is the request's.
    if successor:
        bench.enqueue(successor)


def _successor(bench: Bench, lease: Lease) -> Lease | None:
    """None if it would have to wait for others, and may not."""
    successor = replace(
        lease,
        id=bench.last_id + 1,
        state=State.QUEUED,
        targets=tuple(lease.terms.pool),
        wants=len(lease.targets),
        terms=replace(lease.terms, place=lease.terms.place or lease.id),
        expires=None,
        runs=(),
        chores=(),
        is_used=False,
    )
    if deadlines.lapse(bench, successor):
        return None
    others = [other for other in bench.leases.values() if other.id != lease.id]
    return (
        successor if lease.terms.may_wait or successor.id not in queue.obstacles(bench, [*others, successor]) else None
    )
