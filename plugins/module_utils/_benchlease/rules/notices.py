"""What the user of a running command is told: that time runs out, and who waits."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..durations import as_text, timestamp
from . import deadlines, idleness, queue, reports
from .bench import Bench
from .lease import Lease

WARNINGS = (600.0, 60.0)  # Seconds before the end. A lease that is shorter than both is warned at half its time.
QUIET_SECONDS = 10  # Between two lines on who waits.


def deadline(bench: Bench, lease: Lease) -> list[str]:
    """For whoever takes or enters a lease."""
    lines, limit = [], bench.latest_end(lease)
    if (end := deadlines.end_of(bench, lease)) < limit:
        lines.append(f"the lease ends {_when(bench, end)}, unless it is renewed or a command runs in it")
    if limit < float("inf"):
        lines.append(f"the lease ends {_when(bench, limit)} at the latest: {bench.limit_text(lease)}")
    if idle := idleness.limit_of(bench, lease):
        lines.append(f"the lease ends if nothing in it has the hardware open for {as_text(idle)}")
    return lines


def _when(bench: Bench, time: float) -> str:
    return f"in {as_text(time - bench.clock.now)} ({timestamp(time)})"


def _warnings(bench: Bench, lease: Lease) -> list[float]:
    """The times for them, earliest first."""
    end = deadlines.end_of(bench, lease)
    length = end - lease.started if end == bench.latest_end(lease) else lease.ttl or 0
    ahead = [seconds for seconds in WARNINGS if seconds < length] or [length / 2]
    return [end - seconds for seconds in ahead] if end < float("inf") else []


@dataclass
class Told:
    """What one command's user has heard."""

    warned_at: float = 0
    waiters: set[int] = field(default_factory=set)
    quiet_until: float = 0
    knows_of_idleness: bool = False

    def due(self, bench: Bench, lease: Lease) -> list[str]:
        """The lines to say now, which count as said."""
        lines, now = [], bench.clock.now
        if any(self.warned_at < time <= now for time in _warnings(bench, lease)):
            lines.append(f"the lease on {lease.names} ends {_when(bench, deadlines.end_of(bench, lease))}")
            self.warned_at = now
        if (warning := idleness.warning(bench, lease)) and not self.knows_of_idleness:
            lines.append(warning)
        self.knows_of_idleness = bool(warning)
        if now >= self.quiet_until:
            held = bench.hardware.with_neighbours(bench.targets_of(lease))
            waiters = [x for x in queue.in_turn(bench.leases.values()) if not held.isdisjoint(x.targets)]
            if new := [waiter for waiter in waiters if waiter.id not in self.waiters]:
                count = f" ({len(waiters)} in the queue)" * (len(waiters) > 1)
                lines.append(f"someone waits for {lease.names}{count}: {reports.summary(bench, new[0])}")
                self.quiet_until = now + QUIET_SECONDS
            self.waiters = {waiter.id for waiter in waiters}
        return lines

    def seconds_to_next(self, bench: Bench, lease: Lease) -> float:
        """Until more may be due, although nothing has happened."""
        times = (time for time in (*_warnings(bench, lease), self.quiet_until) if time > bench.clock.now)
        return min(times, default=float("inf")) - bench.clock.now
