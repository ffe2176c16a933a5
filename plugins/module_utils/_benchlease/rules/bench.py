"""The state that the rules work on, and the steps of a lease's life."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..durations import as_text
from ..errors import BenchleaseError
from .lease import NEXT_STATES, Chore, Drain, Event, Lease, Run, State
from .targets import Hardware

if TYPE_CHECKING:
    from ..config.stored import Config
    from ..protocol import replies

# A client that was stopped while it waited doesn't keep its turn for longer.
CLAIM_SECONDS = 30
MOST_NEWS = 10


@dataclass(frozen=True)
class Mode:
    """Whether the kernel enforces leases, as read back from it."""

    reason: str
    variant: str | None = None  # The guard's, if it is attached.
    error: BenchleaseError | None = None  # Why it isn't, although it should be.

    def report(self) -> replies.Mode:
        return {"mode": "kernel" if self.variant else "advisory", "reason": self.reason, "guard": self.variant}


WITHOUT_ROOT = Mode("nothing is installed as root")


@dataclass(frozen=True)
class Clock:
    now: float  # By the wall clock.
    boot: str  # This boot's id.
    boot_time: float  # By the wall clock too, so it changes when that is set.

    @property
    def uptime(self) -> float:
        return self.now - self.boot_time


@dataclass(frozen=True)
class Lock:
    """The flock on a target, held for a lease in another user's ledger."""

    pid: int
    user: str


@dataclass(frozen=True)
class Strangers:
    """The processes that have a target's hardware open outside any lease."""

    text: str  # Such as: minicom (pid 7, bob) has /dev/ttyUSB0 open
    processes: frozenset[str]
    uids: frozenset[int]
    has_system_service: bool = False
    exemptions: tuple[str, ...] = ()  # The lines of configuration that would exempt the monitors among them.


@dataclass(frozen=True)
class Sighting:
    """Where and how a selector's cable was last seen, in this boot: ports are numbered anew at each."""

    port: str
    usb_id: str = ""
    driven: tuple[str, ...] = ()  # The interfaces that should have a driver of the kernel's.
    twins: tuple[str, ...] = ()  # The ports in which other cables have matched too, during its present lease.


@dataclass(frozen=True)
class Activity:
    """What is known of a lease's use of its hardware. The times are seconds after boot."""

    used_at: float  # It wasn't used later than this.
    looked_at: float
    was_open: bool = False


@dataclass
class Bench:
    """The keeper puts in what it sees, the rules change `leases` and `drains`, and the keeper commits that."""

    hardware: Hardware
    clock: Clock
    alive: Collection[str] = ()  # Of the processes and cgroups that are watched, those that run or have processes.
    locks: dict[str, Lock] = field(default_factory=dict)  # By target.
    strangers: dict[str, Strangers] = field(default_factory=dict)  # By target, while someone waits for it.
    activity: dict[int, Activity] = field(default_factory=dict)  # By lease, of those with an idle limit.
    exempt_containers: Collection[str] = ()  # Their cgroups.
    mode: Mode = WITHOUT_ROOT
    claimed: set[int] = field(default_factory=set)  # The preparing leases whose clients have come in time.

    leases: dict[int, Lease] = field(default_factory=dict)  # Oldest first.
    drains: dict[str, Drain] = field(default_factory=dict)
    last_used: dict[str, int] = field(default_factory=dict)  # By target. The later its last lease ended, the higher.
    sightings: dict[str, Sighting] = field(default_factory=dict)  # By selector.
    last_id: int = 0
    events: list[Event] = field(default_factory=list)  # Since the last commit.

    @property
    def config(self) -> Config:
        return self.hardware.config

    def holders(self) -> list[Lease]:
        """The leases whose targets are guarded: all from `preparing` on."""
        return [lease for lease in self.leases.values() if not lease.wants]

    def targets_of(self, lease: Lease) -> list[str]:
        """A lease that is ending may have some that are no longer configured."""
        return [name for name in lease.targets if name in self.config["targets"]]

    def holders_of(self, names: Iterable[str]) -> list[Lease]:
        wanted = set(names)
        return [lease for lease in self.holders() if not wanted.isdisjoint(lease.targets)]

    def in_the_way_of(self, names: Iterable[str]) -> list[Lease]:
        """The holders of these targets, and of those that share hardware with them."""
        claims = self.hardware.claims
        wanted = {claim for name in names for claim in claims(name)}
        return [x for x in self.holders() if any(wanted & claims(name) for name in self.targets_of(x))]

    def is_alive(self, boot: str, process: str) -> bool:
        return process in self.alive and boot == self.clock.boot

    def latest_end(self, lease: Lease) -> float:
        return lease.started + self.max_duration_of(lease.targets)

    def max_duration_of(self, names: Iterable[str]) -> float:
        """The shortest that one of these targets has; infinite if none has one."""
        targets, usual = self.config["targets"], self.config["max_duration"]
        limits = (targets[name]["max_duration"] or usual if name in targets else usual for name in names)
        return min(filter(None, limits), default=float("inf"))

    def limit_text(self, lease: Lease) -> str:
        limit = self.max_duration_of(lease.targets)
        return f"the {'bench' if limit == self.config['max_duration'] else 'target'}'s limit is {as_text(limit)}"

    def grace_of(self, lease: Lease) -> int:
        """The longest that one of its targets has."""
        graces = [self.config["targets"][name]["grace"] for name in self.targets_of(lease)] or [None]
        return max(self.config["grace"] if grace is None else grace for grace in graces)

    def update(self, lease: Lease, **changes: Any) -> Lease:
        self.leases[lease.id] = replace(self.leases[lease.id], **changes)
        return self.leases[lease.id]

    def drop_runs(self, lease: Lease, runs: Collection[Run]) -> None:
        self.update(lease, runs=tuple(run for run in self.leases[lease.id].runs if run not in runs))

    def update_runs(self, lease: Lease, runs: Iterable[Run], **changes: Any) -> Lease:
        names, present = {run.cgroup for run in runs}, self.leases[lease.id].runs
        return self.update(lease, runs=tuple(replace(x, **changes) if x.cgroup in names else x for x in present))

    def tell_holder(self, lease: Lease, line: str) -> None:
        self.update(lease, news=[*self.leases[lease.id].news, line][-MOST_NEWS:])

    def record(self, event: str, targets: Iterable[str], actor: str, detail: str = "", of: Lease | None = None) -> None:
        entry = Event(self.clock.now, event, tuple(targets), actor, detail)
        if of:
            entry = replace(entry, lease=of.id, user=of.user, label=of.label, purpose=of.purpose)
        self.events.append(entry)

    def _advance(self, lease: Lease, state: State, **changes: Any) -> Lease:
        if state not in NEXT_STATES[(present := self.leases[lease.id].state)]:
            raise ValueError(f"lease {lease.id} can't go from {present.name} to {state.name}")
        return self.update(lease, state=state, **changes)

    def enqueue(self, lease: Lease) -> None:
        self.leases[lease.id], self.last_id = lease, lease.id

    def grant(self, lease: Lease, targets: Iterable[str]) -> Lease:
        """Give a queued lease its targets. Its client has CLAIM_SECONDS to claim them."""
        times = {"started": self.clock.now, "expires": self.clock.now + CLAIM_SECONDS}
        return self._advance(lease, State.PREPARING, targets=tuple(targets), wants=0, **times)

    def requeue(self, lease: Lease) -> Lease:
        """Take a turn back. The lease has its old place."""
        targets = tuple(lease.terms.pool) or lease.targets
        return self._advance(lease, State.QUEUED, targets=targets, wants=len(lease.targets), expires=None)

    def hold(self, lease: Lease) -> Lease:
        """Hand a lease to its holder. Its TTL and the bench's limit count from here."""
        lease = self._advance(lease, State.HELD, client=None, is_used=True, started=self.clock.now, expires=None)
        self.record("leased", lease.targets, lease.user, of=lease)
        return (
            self.update(lease, expires=min(lease.started + lease.ttl, self.latest_end(lease))) if lease.ttl else lease
        )

    def end(self, lease: Lease, event: str, actor: str = "", detail: str = "") -> None:
        """Begin a lease's end, unless that has begun. The lease keeps its targets until it is gone."""
        if not (lease := self.leases[lease.id]).is_over:
            # A lease that was never held mustn't stop the container that its sandbox was to replace.
            sandbox = lease.sandbox if lease.state is State.HELD else None
            under_way = tuple(chore for chore in lease.chores if chore.process)  # A hook isn't cut in half.
            lease = self._advance(lease, State.ENDING, sandbox=sandbox, chores=under_way)
            self.record(event, lease.targets, actor, detail, lease)
            self.events[-1] = replace(self.events[-1], ends=True, token=lease.token)

    def clean(self, lease: Lease, chores: Iterable[Chore]) -> Lease:
        return self._advance(lease, State.CLEANING, chores=tuple(chores))

    def remove(self, lease: Lease) -> None:
        if lease.is_used:
            self.last_used.update(dict.fromkeys(lease.targets, max(self.last_used.values(), default=0) + 1))
        del self.leases[self._advance(lease, State.GONE).id]
