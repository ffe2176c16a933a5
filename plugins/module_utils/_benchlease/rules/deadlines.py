"""When a lease is over, and what the keeper must watch to notice."""

from __future__ import annotations

from .. import durations
from .bench import CLAIM_SECONDS, Bench
from .lease import Lease, Run, State

JUMP_SECONDS = 1  # Less is only the time between two readings of the clock.
# How long a sandbox's slice is empty before its engine is asked, and between two questions.
SANDBOX_SECONDS = 3


def in_foreground(bench: Bench, run: Run) -> bool:
    return bench.is_alive(run.boot, run.runner) and bench.is_alive(run.boot, run.command)


def watched(bench: Bench) -> set[str]:
    """The processes and cgroups that `bench.alive` must be right about."""
    found = {lease.client for lease in bench.leases.values() if lease.client}
    for lease in bench.holders():
        found.update(*((run.runner, run.command) for run in lease.runs))
        found.update(lease.own_cgroups() if lease.token or lease.sandbox else ())  # The others end with their command.
        found.update(lease.sandbox.starter.split()[1:] if lease.sandbox else ())
    return found


def _sandbox_lives(bench: Bench, lease: Lease) -> bool:
    """Whether something runs in its slice, or a task is starting or replacing its container."""
    sandbox = lease.sandbox
    return bool(sandbox and (sandbox.slice in bench.alive or bench.is_alive(*sandbox.starter.split())))


def running_out(bench: Bench, lease: Lease) -> tuple[str, str] | None:
    """The event and its detail, if the lease is over whatever the configuration says."""
    now = bench.clock.now
    if lease.client:
        is_late = lease.expires is not None and now >= lease.expires and lease.id not in bench.claimed
        is_over = is_late or not bench.is_alive(lease.boot, lease.client)
        return ("left", "it stopped waiting, or didn't take its turn") if is_over else None
    if lease.token:
        is_over = now >= (lease.expires or 0) and not any(in_foreground(bench, run) for run in lease.runs)
        return ("expired", "its time was up") if is_over else None
    return None if lease.sandbox or (lease.runs and in_foreground(bench, lease.runs[0])) else ("finished", "")


def lapse(bench: Bench, lease: Lease) -> tuple[str, str] | None:
    """The event and its detail, if the lease is over."""
    if ending := running_out(bench, lease):
        return ending
    if gone := [name for name in lease.targets if name not in bench.config["targets"]]:
        return "removed", f"{', '.join(gone)} is no longer a target"
    if not lease.client and bench.clock.now >= bench.latest_end(lease):
        return "expired", f"the bench's limit is {durations.as_text(bench.config['max_duration'] or 0)}"
    return None


def follow_clock(bench: Bench, lease: Lease) -> Lease:
    """A lease has as long left after the clock is set as before. Only across a reboot is the clock all there is."""
    clock = bench.clock
    if (known := lease.clock.get(clock.boot)) is None:
        jump = min(0.0, clock.now - lease.started)  # A board with no battery boots in the past.
    elif abs(jump := clock.boot_time - known) <= JUMP_SECONDS:
        return lease
    expires = lease.expires and lease.expires + jump
    return bench.update(lease, started=lease.started + jump, expires=expires, clock={clock.boot: clock.boot_time})


def end_lapsed(bench: Bench) -> None:
    for lease in [follow_clock(bench, lease) for lease in list(bench.leases.values())]:
        if lease.is_over:
            continue
        if ending := lapse(bench, lease):
            bench.end(lease, ending[0], detail=ending[1])
        elif lease.sandbox and not lease.client and _sandbox_lives(bench, lease) != (lease.expires is None):
            bench.update(lease, expires=None if lease.expires else bench.clock.now + SANDBOX_SECONDS)


def runs_to_stop(bench: Bench, lease: Lease) -> list[Run]:
    """What a command leaves running in the background may stay until its lease ends."""
    return [run for run in lease.runs if lease.is_over or not (in_foreground(bench, run) or run.cgroup in bench.alive)]


def is_sandbox_in_doubt(bench: Bench, lease: Lease) -> bool:
    """Whether it is time to ask its engine if the container is gone for good."""
    return bool(lease.sandbox and lease.state is State.HELD and lease.expires and bench.clock.now >= lease.expires)


def hear_engine(bench: Bench, lease: Lease, is_gone: bool) -> None:
    if is_sandbox_in_doubt(bench, lease):
        if is_gone and not _sandbox_lives(bench, lease):
            bench.end(lease, "finished", detail="its container was stopped or removed")
        else:
            bench.update(lease, expires=bench.clock.now + SANDBOX_SECONDS)


def remove_empty(bench: Bench) -> None:
    """Take the next step for each ending lease that has no process left."""
    for lease in [lease for lease in bench.leases.values() if lease.state is State.ENDING and not lease.runs]:
        if not lease.sandbox:
            bench.remove(lease)
        elif lease.sandbox.slice not in bench.alive:
            bench.clean(lease)


def hear_clean_up(bench: Bench, lease: Lease, is_done: bool) -> None:
    if is_done and lease.state is State.CLEANING:
        bench.remove(lease)


def renew_turns(bench: Bench) -> None:
    """When a keeper starts: no client could take its turn while there was none."""
    for lease in bench.holders():
        if lease.state is State.PREPARING:
            bench.update(follow_clock(bench, lease), expires=bench.clock.now + CLAIM_SECONDS)


def seconds_to_next(bench: Bench) -> float:
    """Until the next deadline; infinite if there is none."""
    times = (time for lease in bench.holders() for time in (lease.expires or 0, bench.latest_end(lease)))
    return min((time for time in times if time > bench.clock.now), default=float("inf")) - bench.clock.now
