"""What a keeper answers. Most of these are also what `--json` prints. Only type checkers import this file."""

from __future__ import annotations

from typing import TypedDict


class Error(TypedDict):
    code: str
    msg: str
    hint: str


class Mode(TypedDict):
    mode: str  # kernel or advisory
    reason: str
    guard: str | None


class Lease(TypedDict):
    id: int | None  # None where only another user's flock tells of it.
    targets: list[str]
    user: str
    label: str
    purpose: str
    started: str | None
    expires: str | None
    ends_by: str | None  # By the bench's limit, whatever runs in it.
    state: str  # queued, preparing, held, ending or cleaning
    shared_with: list[str]
    joined: list[str]
    summary: str


class Waiter(Lease):
    count: int
    priority: int


class Drain(TypedDict):
    user: str
    reason: str
    since: str
    summary: str


class Target(TypedDict):
    name: str
    state: str
    lease: Lease | None
    in_use_by: list[str]  # Of a target that nobody holds: the processes that have it open.
    drain: Drain | None
    cables: list[str]
    stand_ins: list[str]  # What is in the port of a cable that is away, and counts as that cable.
    nodes: list[str]
    absent: list[str]
    tags: list[str]
    users: list[str]
    require_lease: bool
    ports: list[int]
    cdi: list[str]


class Denial(TypedDict):
    time: str
    count: int
    target: str | None
    path: str
    process: str | None
    pid: int | None
    user: str
    cgroup: str | None
    lease: Lease | None
    cause: str
    advice: str


class UsageRow(TypedDict):
    name: str
    leases: int
    hours: float
    share: float  # From 0 to 1.
    median_wait: float  # In seconds.
    worst_wait: float


class Usage(TypedDict):
    since: str
    users: list[UsageRow]
    targets: list[UsageRow]


class _IfAsked(TypedDict, total=False):
    denials: list[Denial]
    usage: Usage


class Status(Mode, _IfAsked):
    version: str
    targets: list[Target]
    queue: list[Waiter]


class Problem(TypedDict):
    target: str
    path: str
    cause: str
    advice: str


class Explanation(Status):
    problems: list[Problem]


class Turn(TypedDict):
    lease: int
    hides_cables: bool  # Whether its command should be started out of the other cables' sight.


class _FromClient(TypedDict, total=False):
    token: str
    host: str


class Receipt(Mode, _FromClient):
    lease: Lease
    absent: list[str]
    env: dict[str, str]
    evicted: list[str]
    notices: list[str]  # The deadline, and what others have done with the lease.


class Renewal(Receipt):
    is_at_limit: bool
    shortened_from: str | None


class Admission(Receipt):
    admitted: str


class Sharing(TypedDict):
    lease: Lease


class TokenUse(TypedDict):
    is_known: bool
    lease: int | None  # The one to enter.


class SandboxLease(TypedDict):
    changed: bool
    targets: list[str]
    cdi: list[str]
    cgroup: str
    slice: str


class Released(TypedDict):
    released: list[Lease]
    drained: list[str]
    ended: str | None  # How the token's lease had ended already.


class Preempted(TypedDict):
    preempted: list[Lease]


class Drained(TypedDict):
    drained: list[str]
    leases: list[Lease]


class Resumed(TypedDict):
    resumed: list[str]


class Conflict(TypedDict):
    target: str
    path: str
    pid: int
    process: str
    user: str
    unit: str | None
    exemption: str | None  # For one of the usual monitors: the line of configuration that would exempt it.
    in_lease: bool


class Conflicts(TypedDict):
    conflicts: list[Conflict]
    only_own: bool


class Event(TypedDict):
    time: str
    targets: list[str]
    by: str | None
    event: str
    lease: int | None
    user: str | None
    label: str | None
    purpose: str | None
    detail: str


class LogPage(TypedDict):
    log: list[Event]  # Oldest first.
    before: int  # For the page of older ones; 0 if there are none.
