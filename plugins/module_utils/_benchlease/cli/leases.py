"""The verbs that keep and end leases, and `acquire`."""

from __future__ import annotations

import os

from ..client import taking
from ..errors import BenchleaseError
from ..protocol import requests
from ..undo import Undo
from . import output, tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import Any

    from ..client.connection import Bench, Connection
    from ..protocol import replies
    from .verbs import Actions


def acquire_request(options: Namespace) -> requests.Acquire:
    return requests.Acquire(**{**vars(options), "token": taking.new_token()})


def _acquire(options: Namespace, keeper: Connection) -> None:
    receipt = taking.acquire(keeper, acquire_request(options), options.timeout, output.note)
    hand_token_to_user(options, keeper, receipt)


def hand_token_to_user(options: Namespace, bench: Bench, receipt: replies.Receipt) -> None:
    token = receipt["token"]
    with Undo(lambda: bench.ask(requests.Release(token=tokens.bare(token)))):  # Nobody could use this lease.
        if options.token_file:
            tokens.write(options.token_file, receipt.pop("token"))
        output.result(options, receipt, lambda _: None if options.token_file else output.say(token))
    output.note_receipt(receipt)


def _lease_meant(options: Namespace) -> dict[str, Any]:
    """The fields of a request that say which: the one on the targets, else the token's, else the one we are in."""
    targets = options.targets or ([] if tokens.read(options, required=False) else _enclosing_targets(options))
    return {
        "targets": targets,
        "token": tokens.read(options, required=not targets),
        "force": vars(options).get("force"),
    }


def _enclosing_targets(options: Namespace) -> list[str]:
    return [] if options.token_file else os.environ.get("BENCHLEASE_TARGETS", "").split()


def _admit(options: Namespace, bench: Bench) -> None:
    given = {kind: name for kind in ("container", "unit", "login") if (name := getattr(options, kind))}
    if len(given) != 1:
        raise BenchleaseError("usage", "give one of --container, --unit and --login", "See: benchlease admit --help")
    ((kind, name),) = given.items()
    if kind == "container":
        from ..sandbox.engine import Engine

        name = Engine().id_of(name)
    options.targets = options.targets or _enclosing_targets(options)
    reply = bench.ask(requests.Admit(**_lease_meant(options), kind=kind, name=str(name)))
    _report(options, reply, [f"admitted {reply['admitted']} to {_names([reply['lease']])}; {output.mode_line(reply)}"])


def _names(leases: list[replies.Lease]) -> str:
    return ", ".join(name for lease in leases for name in lease["targets"])


def _report(options: Namespace, reply: object, lines: list[str]) -> None:
    output.result(options, reply, lambda _: list(map(output.note, lines)))


def _renew(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Renew(**_lease_meant(options), ttl=options.ttl))
    until = f"{reply['lease']['expires']}" + ", its limit" * reply["is_at_limit"]
    lines = [f"holding {_names([reply['lease']])} until {until}; {output.mode_line(reply)}"]
    if before := reply["shortened_from"]:
        lines.append(f"that shortens the lease, which was to last until {before}: --ttl counts from now")
    _report(options, reply, [*lines, *reply["notices"]])


def _release(options: Namespace, bench: Bench) -> None:
    if options.broken is not None and not options.broken.strip():
        raise BenchleaseError("usage", "--broken needs a reason", "Say what is wrong, for whoever will mend it.")
    reply = bench.ask(
        requests.Release(**_lease_meant(options), broken=options.broken or ""), tell=taking.waiting(output.note)
    )
    nothing = f"nobody holds {', '.join(options.targets)}" if options.targets else "the lease has ended"
    nothing = f"nothing to release: {reply['ended']}" if reply["ended"] else nothing
    drained = [f"drained {', '.join(reply['drained'])}, until an admin resumes it"] * bool(reply["drained"])
    _report(options, reply, [f"released {_names(reply['released'])}" if reply["released"] else nothing, *drained])


def _share(options: Namespace, bench: Bench) -> None:
    options.targets = options.targets or _enclosing_targets(options)
    kind = requests.Share if options.verb == "share" else requests.Unshare
    users = [name for word in options.users for name in word.split(",") if name]
    lease = (reply := bench.ask(kind(**_lease_meant(options), users=users)))["lease"]
    line = f"{_names([lease])} is shared with {' and '.join(lease['shared_with']) or 'nobody'}"
    way_in = f", who can enter with: benchlease shell --join {lease['targets'][0]}"
    _report(options, reply, [line + way_in * bool(lease["shared_with"])])


def _env(options: Namespace, bench: Bench) -> None:
    import shlex

    options.targets = options.targets or _enclosing_targets(options)
    variables = bench.ask(requests.Describe(**_lease_meant(options)))["env"]
    lines = [f"export {name}={shlex.quote(value)}" if value else f"unset {name}" for name, value in variables.items()]
    output.result(options, variables, lambda _: output.emit("\n".join(lines)))


def _preempt(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(
        requests.Preempt(targets=options.targets, reason=options.reason, now=options.now),
        tell=taking.waiting(output.note),
    )
    lines = [f"took {_names([lease])} from {lease['summary']}" for lease in reply["preempted"]]
    _report(options, reply, lines or [f"nobody holds {', '.join(options.targets)}"])


def _drain(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Drain(targets=options.targets, reason=options.reason))
    lines = [f"{_names([lease])} stays leased by {lease['summary']}" for lease in reply["leases"]]
    _report(options, reply, [f"drained {', '.join(reply['drained'])}", *lines])


def _resume(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Resume(targets=options.targets))
    _report(options, reply, [f"resumed {', '.join(reply['resumed'])}" if reply["resumed"] else "nothing was drained"])


ACTIONS: Actions = {
    "acquire": _acquire,
    "renew": _renew,
    "release": _release,
    "share": _share,
    "unshare": _share,
    "env": _env,
    "admit": _admit,
    "preempt": _preempt,
    "drain": _drain,
    "resume": _resume,
}
