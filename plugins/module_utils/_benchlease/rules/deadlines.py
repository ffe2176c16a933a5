"""When a lease is over, and what the keeper must watch to notice."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from .bench import CLAIM_SECONDS, Bench
from .lease import AT_ONCE, Lease, Run, State

JUMP_SECONDS = 1  # Less is only the time between two readings of the clock.
# How long a sandbox's slice is empty before its engine is asked, and between two questions.
SANDBOX_SECONDS = 3


def in_foreground(bench: Bench, run: Run) -> bool:
    return bench.is_alive(run.boot, run.runner) and bench.is_alive(run.boot, run.command)


def is_busy(bench: Bench, lease: Lease) -> bool:
    """Whether a command of its holder's keeps its TTL from running out. A guest's doesn't."""
    return any(in_foreground(bench, run) for run in lease.runs if run.user == lease.user)


def end_of(bench: Bench, lease: Lease) -> float:
    """When a held lease is over if nothing changes; infinite if never."""
    runs_out = lease.expires if lease.token and not is_busy(bench, lease) else None
    return min(runs_out or float("inf"), bench.latest_end(lease))


def watched(bench: Bench) -> set[str]:
    """The processes and cgroups that `bench.alive` must be right about."""
    found = {lease.client for lease in bench.leases.values() if lease.client}
    for lease in bench.holders():
        runs = [run for run in lease.runs if not run.is_slice]
        found.update(*((run.runner, run.command) for run in runs))
        found.update(chore.process for chore in lease.chores if chore.process)
        if lease.token or lease.sandbox or lease.client or len(runs) > 1:  # Or else the lease ends with its run.
            found.update(run.cgroup for run in runs if run.cgroup_id)
        if lease.sandbox:
            found.update([lease.sandbox.slice, *lease.sandbox.starter.split()[1:]])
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
        return ("expired", "its time was up") if now >= (lease.expires or 0) and not is_busy(bench, lease) else None
    own = [in_foreground(bench, run) for run in lease.runs if run.is_command and not run.is_joined]
    return None if lease.sandbox or (own and all(own)) else ("finished", "")


def lapse(bench: Bench, lease: Lease) -> tuple[str, str] | None:
    """The event and its detail, if the lease is over."""
    if ending := running_out(bench, lease):
        return ending
    if gone := [name for name in lease.targets if name not in bench.config["targets"]]:
        return "removed", f"{', '.join(gone)} is no longer a target"
    if not lease.client and bench.clock.now >= bench.latest_end(lease):
        return "expired", bench.limit_text(lease)
    return None


def follow_clock(bench: Bench, lease: Lease) -> Lease:
    """A lease has as long left after the clock is set as before. Only across a reboot is the clock all there is."""
    clock = bench.clock
    if (known := lease.clock.get(clock.boot)) is None:
        jump = min(0.0, clock.now - lease.started)  # A board with no battery boots in the past.
    elif abs(jump := clock.boot_time - known) <= JUMP_SECONDS:
        return lease

    def moved(time: float | None) -> float | None:
        return time and time + jump

    return bench.update(
        lease,
        started=lease.started + jump,
        expires=moved(lease.expires),
        clock={clock.boot: clock.boot_time},
        runs=tuple(replace(run, signalled=moved(run.signalled)) for run in lease.runs),
        sandbox=lease.sandbox and replace(lease.sandbox, signalled=moved(lease.sandbox.signalled)),
    )


def restart_ttls(bench: Bench) -> None:
    """A TTL starts again when a command of the holder's ends, so that a job keeps its lease between two steps."""
    for lease in (lease for lease in bench.holders() if lease.ttl and lease.state is State.HELD):
        own = (run for run in lease.runs if run.user == lease.user and run.boot == bench.clock.boot)
        if ended := [run for run in own if not (run.is_background or in_foreground(bench, run))]:
            limit = bench.latest_end(bench.update_runs(follow_clock(bench, lease), ended, is_background=True))
            bench.update(lease, expires=min(bench.clock.now + (lease.ttl or 0), limit))


def end_lapsed(bench: Bench) -> None:
    for lease in [follow_clock(bench, lease) for lease in list(bench.leases.values())]:
        if lease.is_over:
            continue
        if ending := lapse(bench, lease):
            bench.end(lease, ending[0], detail=ending[1])
        elif lease.sandbox and not lease.client and _sandbox_lives(bench, lease) != (lease.expires is None):
            bench.update(lease, expires=None if lease.expires else bench.clock.now + SANDBOX_SECONDS)


def runs_to_stop(bench: Bench, lease: Lease) -> list[Run]:
    """What a command leaves running in the background may stay until its lease ends. A hook may finish even then."""

    def may_stay(run: Run) -> bool:
        if in_foreground(bench, run):
            return run.is_hook or not lease.is_over
        return (run.is_slice or run.cgroup in bench.alive) and not lease.is_over

    return [run for run in lease.runs if run.is_stopping or not may_stay(run)]


def grace_left(bench: Bench, lease: Lease, signalled: float | None) -> float:
    """Seconds until SIGKILL. They count from the SIGTERM, so a keeper that was down takes none of them away."""
    return max(0.0, bench.grace_of(lease) - (0 if signalled is None else bench.clock.now - signalled))


def longest_grace_left(bench: Bench, lease: Lease) -> float:
    times = [run.signalled for run in lease.runs] + ([lease.sandbox.signalled] if lease.sandbox else [])
    return max((grace_left(bench, lease, signalled) for signalled in times), default=0)


def start_grace(bench: Bench, lease: Lease, places: Collection[str], time: float) -> None:
    """Note when the processes of some runs, or of the sandbox, got SIGTERM."""
    runs = (run for run in lease.runs if run.place in places and run.signalled != AT_ONCE)
    lease = bench.update_runs(lease, runs, signalled=time)
    if lease.sandbox and lease.sandbox.slice in places and lease.sandbox.signalled != AT_ONCE:
        bench.update(lease, sandbox=replace(lease.sandbox, signalled=time))


def skip_grace(bench: Bench, lease: Lease) -> None:
    lease = bench.leases[lease.id]
    start_grace(bench, lease, {*lease.own_cgroups(), *(run.place for run in lease.runs)}, AT_ONCE)


def hear_of_signals(bench: Bench, lease: Lease, place: str, left_behind: str) -> None:
    """`left_behind` names the processes, if their command had ended before them."""
    start_grace(bench, lease, [place], bench.clock.now)
    if left_behind:
        bench.record("stopped", lease.targets, "", left_behind, lease)


def is_sandbox_in_doubt(bench: Bench, lease: Lease) -> bool:
    """Whether it is time to ask its engine if the container is gone for good."""
    return bool(lease.sandbox and lease.state is State.HELD and lease.expires and bench.clock.now >= lease.expires)


def hear_engine(bench: Bench, lease: Lease, is_gone: bool) -> None:
    if is_sandbox_in_doubt(bench, lease):
        if is_gone and not _sandbox_lives(bench, lease):
            bench.end(lease, "finished", detail="its container was stopped or removed")
        else:
            bench.update(lease, expires=bench.clock.now + SANDBOX_SECONDS)


def renew_turns(bench: Bench) -> None:
    """When a keeper starts: no client could take its turn while there was none."""
    for lease in bench.holders():
        if lease.state is State.PREPARING:
            bench.update(follow_clock(bench, lease), expires=bench.clock.now + CLAIM_SECONDS)


def seconds_to_next(bench: Bench) -> float:
    """Until the next deadline; infinite if there is none."""
    times = (time for lease in bench.holders() for time in (lease.expires or 0, bench.latest_end(lease)))
    return min((time for time in times if time > bench.clock.now), default=float("inf")) - bench.clock.now
