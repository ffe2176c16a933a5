"""Everything that a client can ask of a keeper. A request's verb is its class's name, in lower case."""

from __future__ import annotations

from .. import durations
from ..errors import BenchleaseError, printable
from . import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Generic, TypeVar, dataclass_transform

    from . import replies  # noqa: F401 - the classes below name their replies in quotes

    Reply = TypeVar("Reply", covariant=True)

    @dataclass_transform(kw_only_default=True)
    class _Answered(Generic[Reply]): ...

else:  # Importing `typing` and `dataclasses` would add half to a command's time.

    class _Answered:
        __class_getitem__ = classmethod(lambda cls, _: cls)


RANGES = {
    "count": (1, limits.MAX_TARGETS),
    "priority": (-limits.MAX_PRIORITY, limits.MAX_PRIORITY),
    "ttl": (0, durations.LONGEST),
    "since": (0, durations.LONGEST),
    "limit": (1, limits.MAX_HISTORY),
    "pid": (0, 1 << 22),
}
USUAL_PERIOD = 7 * 86400
ANY_NUMBER = (0, 1 << 62)
TOKEN_BYTES = 16


def invalid(problem: str) -> BenchleaseError:
    return BenchleaseError("invalid_request", problem, "See: benchlease --help")


def _checked(name: str, value: object, default: object) -> object:
    """A field's value, which must be of its default's type."""
    if isinstance(default, bool):
        return value is True
    if isinstance(default, int):
        least, most = RANGES.get(name, ANY_NUMBER)
        if type(value) is not int or not least <= value <= most:
            raise invalid(f"{name} must be a whole number from {least} to {most}")
        return value
    if isinstance(default, tuple):
        if not isinstance(value, (list, tuple)):
            raise invalid(f"{name} must be a list of names")
        return tuple(_checked(f"each of the {name}", item, "") for item in value)
    if not isinstance(value, str) or len(value) > limits.MAX_TEXT:
        raise invalid(f"{name} must be text of at most {limits.MAX_TEXT} characters")
    return value


class Request(_Answered["Reply"]):
    """A record whose fields are checked as it is made, by the client and again by the keeper. Others are ignored."""

    if not TYPE_CHECKING:

        def __init__(self, /, **given):
            for name, default in self.defaults().items():
                setattr(self, name, _checked(name, given.get(name, default), default))
            self.check()

    @classmethod
    def defaults(cls) -> dict[str, object]:
        members = (member for kind in cls.__mro__ for member in vars(kind).items() if member[0][0] != "_")
        return {name: value for name, value in members if isinstance(value, (int, str, tuple))}

    def check(self) -> None:
        """Raise if the fields don't go together."""

    def escape_texts(self) -> None:
        """For the keeper, since they will show in other people's terminals, logs and playbooks."""

        def escaped(text: str) -> str:
            return printable(text.encode(errors="replace").decode())

        for name, value in vars(self).items():
            if isinstance(value, (str, tuple)):
                vars(self)[name] = escaped(value) if isinstance(value, str) else tuple(map(escaped, value))


class OnTargets(Request["Reply"]):
    targets: Sequence[str] = ()


class OnLease(OnTargets["Reply"]):
    """The lease is the one on the targets, or else the token's."""

    token: str = ""


class Control(OnLease["Reply"]):
    """Of a lease's holder. Without the token and from outside the lease, it takes `force`."""

    force: bool = False


class Wish(OnLease["Reply"]):
    """For named targets, or for any `count` with a tag, or with each of several between commas."""

    tag: str = ""
    count: int = 1
    label: str = ""
    purpose: str = ""
    priority: int = 0
    wait: bool = False
    evict: bool = False
    preempt: bool = False
    now: bool = False  # Whoever is preempted gets no grace.

    def check(self) -> None:
        if self.tag and (self.targets or self.preempt):
            raise invalid("a tag goes with neither targets nor preempt")
        if self.count != 1 and not self.tag:
            raise invalid("a count goes with a tag")
        if self.now and not self.preempt:
            raise invalid("now goes with preempt")
        if not (self.targets or self.tag or isinstance(self, Run)):
            raise invalid("name a target, or give a tag")


class Run(Wish["replies.Turn"]):
    """Wait for a lease that lasts as long as a command. If the token's lease has the targets, that one will do."""


class Acquire(Wish["replies.Turn"]):
    """Wait for a lease with a TTL. The client makes up the token, so that it can't miss hearing it."""

    ttl: int = 0


class Consider(Wish["None"]):
    """Refuse as a request that doesn't wait would be refused, and take nothing."""


class Bypass(Wish["dict[str, str]"]):
    """Log a command that runs without a lease, and give its variables."""


class Hold(Wish["replies.SandboxLease"]):
    """Take what a sandbox lacks. For a tag, `prefer` are the targets that its container was made for."""

    engine: str = ""
    name: str = ""
    prefer: Sequence[str] = ()


class LetGo(Request["list[replies.Lease]"]):
    """Give back all of a sandbox's targets but `keep`."""

    engine: str = ""
    name: str = ""
    keep: Sequence[str] = ()


class Enter(Request["replies.Turn"]):
    """Prepare to run a command in a lease that another connection has taken."""

    lease: int = 0


class Join(OnTargets["replies.Turn"]):
    """Prepare to run a command in the lease on the targets, or with none in the only one that is open to the user."""


class Claim(Request["replies.Receipt"]):
    """Take a turn. `pid` is a child of the client, which is moved into the lease."""

    lease: int = 0
    pid: int = 0
    evict: bool = False
    join: bool = False
    name: str = ""  # For `Stop`.


class Occupy(Request["replies.Receipt"]):
    """Take a turn for the client's own process, which is moved into the lease."""

    lease: int = 0


class Leave(Request["None"]):
    """Move the client's process out of a lease that it occupies, and end the lease. Also withdraw what it waits for."""

    lease: int = 0


class Nodes(Request["list[list[int]]"]):
    """The devices that a lease has, each as 1 for a block device or 0, and its number."""

    lease: int = 0


class Ending(Request["str"]):
    """Say how a lease has ended. Empty while it stands."""

    lease: int = 0


class Watch(Request["None"]):
    """While the client's command runs: each waiting line is a notice for its user."""

    lease: int = 0


class Stop(Request["bool"]):
    """Stop the command that was claimed under this name, as a lease's end would. The reply says whether it runs."""

    lease: int = 0
    name: str = ""


class Finish(Request["str"]):
    """After a command's end: wait for what ends with it. The reply has a line for each thing that was lost."""

    lease: int = 0
    join: bool = False


class LookUp(OnLease["replies.TokenUse"]):
    """Say what `Run` would do with the token."""


class Describe(OnLease["replies.Receipt"]): ...


class Renew(Control["replies.Renewal"]):
    ttl: int = 0


class Release(Control["replies.Released"]):
    broken: str = ""  # Why its targets are to be drained.


class Share(Control["replies.Sharing"]):
    users: Sequence[str] = ()


class Unshare(Share): ...


class Admit(Control["replies.Admission"]):
    kind: str = ""  # container, unit or login
    name: str = ""


class Deed(OnTargets["Reply"]):
    """Of an admin."""

    reason: str = ""

    def check(self) -> None:
        if not self.targets:
            raise invalid("name a target")


class Preempt(Deed["replies.Preempted"]):
    now: bool = False  # With no grace.


class Drain(Deed["replies.Drained"]): ...


class Resume(Deed["replies.Resumed"]): ...


class Status(OnTargets["replies.Status"]): ...


class Why(OnTargets["replies.Status"]):
    """The status, with its `denials`, and with `since` its `usage`."""

    since: int = 0


class Usage(Request["replies.Usage"]):
    since: int = 0  # In seconds before now.


class Explain(OnTargets["replies.Explanation"]):
    """`Why`, with the file modes that shut the user out. The agent answers this one, since it runs as the user."""


class Cables(Request["dict[str, object]"]):
    """What is plugged in. The agent answers this one."""


class Doctor(Request["dict[str, object]"]):
    """The checks of `benchlease doctor`. The agent answers this one."""


class Workspace(Request["str"]):
    """Make a private directory that lasts as long as the connection. The agent answers this one, with the path."""


class Conflicts(OnTargets["replies.Conflicts"]): ...


class Log(OnTargets["replies.LogPage"]):
    user: str = ""
    limit: int = 1
    since: int = 0  # In seconds before now; 0 for all.
    before: int = 0  # From the page that was read last.


class ExplainDevice(Request["str"]):
    """Say which lease closes a device to a container."""

    major: int = 0
    minor: int = 0


class Reconcile(Request["replies.Mode"]):
    """For the installer: apply the configuration that is stored now, however long that takes."""
