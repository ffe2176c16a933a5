"""`benchlease run` and `shell`. This process stays outside the lease, and its child becomes the command."""

from __future__ import annotations

import os

from ..client import environment, runner, taking
from ..client.children import Child, HiddenChild, Launch
from ..client.notices import Notices
from ..client.sudo import Helper
from ..errors import BenchleaseError
from ..kernel import spawn
from ..protocol import requests
from ..undo import Undo
from . import output, tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable

    from ..client.connection import Connection
    from ..protocol import replies
    from .verbs import Actions


def run_request(options: Namespace, token: str) -> requests.Run:
    return requests.Run(**{**vars(options), "token": token})


def _hidden_child(keeper: Connection, launch: Launch, lease_id: int) -> Child | None:
    try:
        if not (helper := keeper.helper) or not helper.is_waiting:
            (helper := Helper(stays=True)).accept().close()
        return HiddenChild(launch, helper, lease_id)
    except (BenchleaseError, OSError) as error:
        output.note(f"other targets' cables stay in sight, so select yours: {BenchleaseError.of(error).msg}")
        return None


def _claim(options: Namespace, keeper: Connection, launch: Launch, turn: replies.Turn) -> tuple[Child, replies.Receipt]:
    hidden = _hidden_child(keeper, launch, turn["lease"]) if turn["hides_cables"] else None
    if keeper.helper:
        keeper.helper.dismiss()
    child = hidden or Child(launch)
    with Undo(child.cancel):
        name = options.entering.get("name", "")
        claim = requests.Claim(lease=turn["lease"], pid=child.pid, evict=options.evict, join=options.join, name=name)
        receipt = keeper.ask(claim, tell=taking.waiting(output.note))
        if options.admit_login:
            keeper.ask(requests.Admit(targets=receipt["lease"]["targets"], kind="login"))
    return child, receipt


def _take(options: Namespace, keeper: Connection, launch: Launch) -> tuple[Child, replies.Receipt]:
    """Or enter the lease that is meant."""
    if options.entering:
        child, receipt = _claim(options, keeper, launch, keeper.ask(requests.Enter(lease=options.entering["lease"])))
        receipt["host"] = options.entering["host"]
        receipt["env"].update(BENCHLEASE_HOSTS="", BENCHLEASE_TOKEN="")  # Inside, the command means this bench.
    elif options.join:
        child, receipt = _claim(options, keeper, launch, keeper.ask(requests.Join(targets=options.targets)))
    else:
        wish = run_request(options, tokens.read(options, required=tokens.counts(options)))
        child, receipt = taking.take(
            keeper, wish, options.timeout, output.note, lambda turn: _claim(options, keeper, launch, turn)
        )
    return child, receipt


def _start_relay(options: Namespace, keeper: Connection, lease_id: int) -> Callable[[], None]:
    """For --forward. Returns what stops it."""
    if not (ports := options.entering.get("relays")):
        return lambda: None
    from ..client.relay import Relay

    relay = Relay(ports)
    keeper.ask(requests.Claim(lease=lease_id, pid=relay.pid, join=options.join))
    return relay.stop


def _run_without_lease(options: Namespace, keeper: Connection) -> None:
    if not options.targets:
        raise BenchleaseError("usage", "BENCHLEASE_NO_LEASE needs the targets by name", "Name them, or unset it.")
    variables = keeper.ask(requests.Bypass(targets=options.targets, purpose=options.purpose))
    keeper.close()
    output.note("BENCHLEASE_NO_LEASE is set, so this holds nothing and nobody is kept out; it is logged")
    spawn.become(options.command, environment.for_command(variables))


def _run(options: Namespace, keeper: Connection) -> None:
    if output.is_set("BENCHLEASE_NO_LEASE") and not (options.entering or options.join):
        _run_without_lease(options, keeper)
    if options.send or options.fetch or options.forward:
        raise BenchleaseError(
            "usage", "--send, --fetch and --forward are for a bench elsewhere", "Add --host, or leave them out."
        )
    if directory := options.entering.get("directory"):
        os.chdir(directory)
    launch = Launch(options.command, options.json)
    if not options.entering.get("ends_with_client"):  # Such a lease ends with its connection, and has its grace.
        runner.hang_up_with_ssh()
    child, receipt = _take(options, keeper, launch)
    if not options.entering.get("is_quiet"):
        output.note_receipt(receipt)
    notices = Notices(keeper, lease_id := receipt["lease"]["id"] or 0)
    stop_relay = _start_relay(options, keeper, lease_id)
    status = runner.run(
        child, environment.for_command({**receipt["env"], **({"PWD": directory} if directory else {})}), notices.start
    )
    stop_relay()
    status = 128 - status if options.entering and status < 0 else status  # ssh would make 255 of a signal.

    def tell_of_wait(line: str) -> None:
        runner.exit_on_a_signal(status)
        notices.show(f"waiting: {line}")

    try:
        if notices.wait():
            for line in keeper.ask(requests.Finish(lease=lease_id, join=options.join), tell=tell_of_wait).splitlines():
                notices.show(line)
    except (BenchleaseError, OSError):  # The keeper ends the lease anyway, and the command's status is what counts.
        pass
    runner.exit_as(status)


ACTIONS: Actions = {"run": _run, "shell": _run}
