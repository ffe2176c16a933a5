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


def _token(options: Namespace) -> str:
    """Targets that are named count, and not the token."""
    return "" if options.targets else tokens.read(options, required=True)


def _default_to_enclosing_lease(options: Namespace) -> None:
    if not options.token_file:
        options.targets = options.targets or os.environ.get("BENCHLEASE_TARGETS", "").split()


def _admit(options: Namespace, bench: Bench) -> None:
    given = {kind: name for kind in ("container", "unit", "login") if (name := getattr(options, kind))}
    if len(given) != 1:
        raise BenchleaseError("usage", "give one of --container, --unit and --login", "See: benchlease admit --help")
    ((kind, name),) = given.items()
    if kind == "container":
        from .sandboxes import Engine

        name = Engine().id_of(name)
    _default_to_enclosing_lease(options)
    reply = bench.ask(requests.Admit(targets=options.targets, token=_token(options), kind=kind, name=str(name)))
    _report(options, reply, [f"admitted {reply['admitted']} to {_names([reply['lease']])}; {output.mode_line(reply)}"])


def _names(leases: list[replies.Lease]) -> str:
    return ", ".join(name for lease in leases for name in lease["targets"])


def _report(options: Namespace, reply: object, lines: list[str]) -> None:
    output.result(options, reply, lambda _: list(map(output.note, lines)))


def _renew(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Renew(targets=options.targets, token=_token(options), ttl=options.ttl))
    until = f"{reply['lease']['expires']}" + ", the bench's limit" * reply["is_at_limit"]
    _report(options, reply, [f"holding {_names([reply['lease']])} until {until}; {output.mode_line(reply)}"])


def _release(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Release(targets=options.targets, token=_token(options)))
    nothing = f"nobody holds {', '.join(options.targets)}" if options.targets else "the lease has ended"
    _report(options, reply, [f"released {_names(reply['released'])}" if reply["released"] else nothing])


def _env(options: Namespace, bench: Bench) -> None:
    import shlex

    _default_to_enclosing_lease(options)
    variables = bench.ask(requests.Describe(targets=options.targets, token=_token(options)))["env"]
    lines = [f"export {name}={shlex.quote(value)}" if value else f"unset {name}" for name, value in variables.items()]
    output.result(options, variables, lambda _: output.emit("\n".join(lines)))


def _preempt(options: Namespace, bench: Bench) -> None:
    reply = bench.ask(requests.Preempt(targets=options.targets, reason=options.reason))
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
    "env": _env,
    "admit": _admit,
    "preempt": _preempt,
    "drain": _drain,
    "resume": _resume,
}
