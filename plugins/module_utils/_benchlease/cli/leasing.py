"""The verbs that take, keep and end leases."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from ..undo import Undo
from . import output, tokens
from .waiting import WISH, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..fleet.remote import RemoteBench
    from ..lease.client import Helper, Reply
    from .verbs import Actions


def wish_of(options: Namespace) -> dict[str, object]:
    return {name: getattr(options, name) for name in WISH}


def _note_receipt(receipt: Reply) -> None:
    output.note_evictions(receipt)
    place = f" on {receipt['host']}" if receipt.get("host") else ""
    output.note(f"holding {', '.join(receipt['lease']['targets'])}{place}; {output.mode_line(receipt)}")
    for thing in receipt["absent"]:
        output.note(f"{thing} isn't there now, so it isn't guarded yet")
    output.note_tip(receipt)


def _enter(options: Namespace, helper: Helper) -> Reply:
    from .runner import Runner

    runner = options.runner or Runner()  # There is none yet if it looked like a command for another bench.
    if options.entering:
        receipt = helper.ask("enter", lease=options.entering["lease"], pid=os.getpid())
        receipt["host"] = options.entering["host"]
        receipt["env"].update(BENCHLEASE_HOSTS="", BENCHLEASE_TOKEN="")  # Inside, the command means this bench.
    else:
        wish = {**wish_of(options), "token": tokens.read(options, required=tokens.counts(options))}
        receipt = Wait(helper, options.timeout, output.note, runner.lifeline).obtain("run", wish)
    runner.report(receipt["lease"]["id"])
    _note_receipt(receipt)
    if options.admit_login:
        helper.ask("admit", targets=receipt["lease"]["targets"], kind="login", pid=os.getpid())
    return receipt


def _run(options: Namespace, helper: Helper) -> None:
    if output.is_set("BENCHLEASE_NO_LEASE") and not options.entering:
        receipt = helper.ask("bypass", **wish_of(options), pid=os.getpid())
        output.note("BENCHLEASE_NO_LEASE is set, so this holds nothing and nobody is kept out; it is logged")
    else:
        receipt = _enter(options, helper)
    hardware = {os.fsencode(name): os.fsencode(value) for name, value in receipt["env"].items()}
    # Those of an enclosing lease go too, or they would name the wrong board.
    inherited = {name: value for name, value in procfs.initial_environment().items() if name not in hardware}
    environment = {**inherited, **{name: value for name, value in hardware.items() if value}}
    if receipt.get("has_neighbours") and not helper.places.is_own:
        from . import relaunch

        try:
            run_command = relaunch.prepare(helper, options.command, environment)
        except (BenchleaseError, OSError) as error:
            output.note(f"other targets' cables stay in sight, so select yours: {BenchleaseError.of(error).msg}")
        else:
            run_command()
    spawn.become(options.command, environment)


def _acquire(options: Namespace, helper: Helper) -> None:
    wish = {**wish_of(options), "ttl": options.ttl}
    hand_token_to_user(options, helper, Wait(helper, options.timeout, output.note).obtain("acquire", wish))


def hand_token_to_user(options: Namespace, helper: Helper | RemoteBench, receipt: Reply) -> None:
    token = receipt["token"]
    with Undo(lambda: helper.ask("release", token=tokens.bare(token))):  # Nobody could use this lease.
        if options.token_file:
            tokens.write(options.token_file, receipt.pop("token"))
        output.result(options, receipt, lambda _: None if options.token_file else output.say(token))
    _note_receipt(receipt)


def _which(options: Namespace) -> dict[str, object]:
    return {"targets": options.targets} if options.targets else {"token": tokens.read(options, required=True)}


def _which_or_enclosing(options: Namespace) -> dict[str, object]:
    if options.targets or options.token_file or not (enclosing := os.environ.get("BENCHLEASE_TARGETS")):
        return _which(options)
    return {"targets": enclosing.split()}


def _admit(options: Namespace, helper: Helper) -> None:
    given = {kind: name for kind in ("container", "unit", "login") if (name := getattr(options, kind))}
    if len(given) != 1:
        raise BenchleaseError("usage", "give one of --container, --unit and --login", "See: benchlease admit --help")
    ((kind, name),) = given.items()
    if kind == "container":
        from .sandboxes import Engine

        name = Engine().id_of(name)
    reply = helper.ask("admit", **_which_or_enclosing(options), kind=kind, name=str(name), pid=os.getpid())
    _report(options, reply, [f"admitted {reply['admitted']} to {_names([reply['lease']])}; {output.mode_line(reply)}"])


def _names(leases: list[Reply]) -> str:
    return ", ".join(name for lease in leases for name in lease["targets"])


def _renew(options: Namespace, helper: Helper) -> None:
    receipt = helper.ask("renew", **_which(options), ttl=options.ttl)
    limit = ", the bench's limit" if receipt["is_at_limit"] else ""
    line = (
        f"holding {_names([receipt['lease']])} until {receipt['lease']['expires']}{limit}; {output.mode_line(receipt)}"
    )
    output.result(options, receipt, lambda _: output.note(line))


def _release(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("release", **_which(options))
    line = (
        f"released {_names(reply['released'])}" if reply["released"] else f"nobody holds {', '.join(options.targets)}"
    )
    output.result(options, reply, lambda _: output.note(line))


def _env(options: Namespace, helper: Helper) -> None:
    import shlex

    variables = helper.ask("describe", **_which_or_enclosing(options))["env"]
    lines = [f"export {name}={shlex.quote(value)}" if value else f"unset {name}" for name, value in variables.items()]
    output.result(options, variables, lambda _: output.emit("\n".join(lines)))


def _report(options: Namespace, reply: Reply, lines: list[str]) -> None:
    output.result(options, reply, lambda _: list(map(output.note, lines)))


def _preempt(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("preempt", targets=options.targets, reason=options.reason)
    lines = [f"took {_names([lease])} from {lease['summary']}" for lease in reply["preempted"]]
    _report(options, reply, lines or [f"nobody holds {', '.join(options.targets)}"])


def _drain(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("drain", targets=options.targets, reason=options.reason)
    lines = [f"{_names([lease])} stays leased by {lease['summary']}" for lease in reply["leases"]]
    _report(options, reply, [f"drained {', '.join(reply['drained'])}", *lines])


def _resume(options: Namespace, helper: Helper) -> None:
    reply = helper.ask("resume", targets=options.targets)
    _report(options, reply, [f"resumed {', '.join(reply['resumed'])}" if reply["resumed"] else "nothing was drained"])


ACTIONS: Actions = {
    "run": _run,
    "shell": _run,
    "acquire": _acquire,
    "renew": _renew,
    "release": _release,
    "env": _env,
    "admit": _admit,
    "preempt": _preempt,
    "drain": _drain,
    "resume": _resume,
}
