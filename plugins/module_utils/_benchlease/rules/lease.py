"""A lease and the other records that a ledger keeps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from .targets import Gpu


class State(Enum):
    QUEUED = "waits for its targets"
    PREPARING = "has its targets, which are guarded; its client has yet to claim them, or `before_lease` runs"
    HELD = "is its holder's to use"
    ENDING = "its processes are being stopped"
    CLEANING = "its holder's processes are gone, and its targets are being made ready for the next"
    GONE = "its targets have passed on"


NEXT_STATES = {
    State.QUEUED: (State.PREPARING, State.ENDING),
    State.PREPARING: (State.HELD, State.QUEUED, State.ENDING),
    State.HELD: (State.ENDING,),
    State.ENDING: (State.CLEANING,),
    State.CLEANING: (State.GONE,),
}
OVER = (State.ENDING, State.CLEANING)
AT_ONCE = 0.0  # As the time of a SIGTERM: so long ago that any grace is over.


@dataclass(frozen=True)
class Run:
    """One `benchlease run`: its cgroup, the process that waits outside it, and the command inside.

    Where there is no cgroup, `cgroup_id` is 0 and `cgroup` is only a name. Processes are as `procfs.identity` has them.
    """

    cgroup_id: int
    cgroup: str
    boot: str
    runner: str
    command: str
    user: str = ""
    name: str = ""  # By which a client on another machine stops it.
    is_joined: bool = False  # Then the lease doesn't end with it.
    is_hook: bool = False  # Then it has no user, and is its own runner.
    is_slice: bool = False  # Then it has no user and no command, and is where the engines put the lease's containers.
    is_background: bool = False  # Its command's end has been seen.
    is_stopping: bool = False  # Although its lease goes on.
    signalled: float | None = None  # When its processes got SIGTERM.

    @property
    def is_command(self) -> bool:
        return not (self.is_hook or self.is_slice)

    @property
    def is_its_own_runner(self) -> bool:
        """As a Python program is that has taken a lease for itself."""
        return self.command == self.runner and self.is_command

    @property
    def is_only_a_client(self) -> bool:
        """Such as that of a command from another machine. There is nothing of it to stop here."""
        return self.is_its_own_runner and not self.cgroup_id

    @property
    def place(self) -> str:
        """Where its processes are: its cgroup, or else only the command."""
        return self.cgroup if self.cgroup_id else self.command


@dataclass(frozen=True)
class Sandbox:
    """A container that holds a lease through a slice, which outlasts the container's restarts."""

    engine: str
    name: str
    slice: str
    starter: str  # The boot and the process of the task that last started or replaced it.
    signalled: float | None = None  # When its processes got SIGTERM.


@dataclass(frozen=True)
class Terms:
    """What the queue needs to know of a request, also to take a turn back."""

    pool: Sequence[str] = field(default_factory=list)  # For a request by tag: the targets that would do.
    prefer: Sequence[str] = field(default_factory=list)
    may_wait: bool = False
    evicts: bool = False
    place: int = 0  # The id of an earlier request, whose place in the queue it has.


@dataclass(frozen=True)
class Chore:
    """A step that makes targets ready for their holder, or for the next one. See rules/chores.py."""

    kind: str
    target: str = ""
    process: str = ""  # Of a hook that has started.
    boot: str = ""
    started: float = 0  # In seconds after boot.
    is_late: bool = False


@dataclass(frozen=True)
class Lease:
    """One from `acquire` has a token and a TTL, and one of a container has a sandbox. One from `run` has neither."""

    id: int
    state: State
    targets: tuple[str, ...]  # While it is queued, all that would do.
    wants: int  # How many of them it waits for.
    uid: int
    user: str
    label: str
    purpose: str
    priority: int
    client: str | None  # The process that asked for it, until that has claimed it.
    boot: str  # In which it was asked for.
    started: float
    clock: Mapping[str, float]  # By boot: when that began, on the clock that `started` and `expires` are by.
    expires: float | None = None
    token: str | None = None
    ttl: int | None = None
    sandbox: Sandbox | None = None
    admitted: Mapping[str, str] = field(default_factory=dict)  # By cgroup: what that is.
    runs: tuple[Run, ...] = ()
    terms: Terms = field(default_factory=Terms)
    guests: Mapping[str, int] = field(default_factory=dict)  # The uid of each user with whom it is shared.
    news: Sequence[str] = field(default_factory=list)  # What its holder has yet to be told.
    is_used: bool = False  # Whether a hook or its holder has had its targets, so that they need cleaning.
    chores: tuple[Chore, ...] = ()  # Those that are left, in order.
    gpus: Mapping[str, Mapping[str, Gpu]] = field(default_factory=dict)  # As granted: by boot, and by CDI ID.

    @property
    def is_over(self) -> bool:
        return self.state in OVER

    @property
    def names(self) -> str:
        return ", ".join(self.targets)

    def is_open_to(self, uid: int) -> bool:
        return uid == self.uid or uid in self.guests.values()

    def own_cgroups(self) -> list[str]:
        """Those that exist for it, unlike the admitted ones."""
        return [run.cgroup for run in self.runs if run.cgroup_id] + ([self.sandbox.slice] if self.sandbox else [])


@dataclass(frozen=True)
class Drain:
    target: str
    user: str
    reason: str
    since: float


@dataclass(frozen=True)
class Event:
    """An entry of the history."""

    time: float
    event: str
    targets: tuple[str, ...]
    actor: str
    detail: str
    lease: int | None = None
    user: str | None = None
    label: str | None = None
    purpose: str | None = None
    ends: bool = False  # Whether it is the lease's last.
    token: str | None = None  # Only in the last.
