"""Verbs on other benches: which hosts a command is for, and taking or entering a lease there."""

from __future__ import annotations

import json
import os

from ..errors import BenchleaseError
from ..fleet import hosts, remote
from ..fleet.remote import RemoteBench
from ..kernel import procfs, spawn
from ..lease import report
from ..lease.client import Helper
from . import output, tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable
    from typing import Any

    from ..lease.client import Reply


def carry_out(options: Namespace, here: Callable[[Any], int | None]) -> int | None:
    """`here` carries the verb out through a helper, which is this bench's own for None."""
    named = hosts.listed(options.hosts or [os.environ.get(hosts.VARIABLE, "")])
    if options.hosts and not named:
        raise BenchleaseError("usage", "--host is empty", "Name a bench, or leave it out for this one.")
    if options.verb in ("run", "shell"):
        return _run(options, named, here)
    if tokens.counts(options) and (issuer := tokens.host_of(options)):
        named = hosts.listed([issuer])
    if not named:
        return here(None)
    if options.verb == "status":
        from .status import of_fleet

        return of_fleet(options, named)
    if options.verb == "acquire":
        from .leasing import hand_token_to_user

        bench, receipt = _obtain("acquire", options, named, ttl=options.ttl)
        receipt.update(host=bench.host, token=tokens.on_host(receipt["token"], bench.host))
        return _while_open(bench, lambda: hand_token_to_user(options, bench, receipt))
    bench = RemoteBench(hosts.only(named, f"`{options.verb}`"))
    return _while_open(bench, lambda: here(bench))


def _while_open(bench: RemoteBench, work: Callable[[], int | None]) -> int | None:
    try:
        return work()
    finally:
        remote.close([bench])


def _obtain(verb: str, options: Namespace, named: list[str], **more: object) -> tuple[RemoteBench, Reply]:
    from ..fleet.choice import Choice
    from .leasing import wish_of

    return Choice(verb, {**wish_of(options), **more}, options.timeout, output.note).obtain(named)


def _tokens_lease(options: Namespace, named: list[str]) -> tuple[str, Reply] | None:
    """Its host and receipt, if the command is to run in it. A token with no host could be of any bench at hand."""
    token, issuer = tokens.read(options, required=tokens.counts(options)), tokens.host_of(options)
    if not token or options.tag or not (issuer or named):
        return None
    if not issuer and tokens.counts(options):
        issuer = hosts.only(named, "a token")
    benches, errors = list(map(RemoteBench, hosts.listed([issuer]) or named)), []
    try:
        for bench, answer in remote.ask_all(benches, "look_up", token=token, targets=options.targets):
            if isinstance(answer, BenchleaseError):
                errors.append(answer)
            elif answer["is_known"]:
                return answer["receipt"] and (bench.host, answer["receipt"])
    finally:
        remote.close(benches)
    if not issuer and _is_of_this_bench(token):
        return None
    raise min(errors, key=lambda error: error.code != "invalid_token", default=report.invalid_token(None))


def _is_of_this_bench(token: str) -> bool:
    try:
        return bool(Helper().ask("look_up", token=token)["is_known"])
    except BenchleaseError as error:
        return error.code == "invalid_token"


def _run(options: Namespace, named: list[str], here: Callable[[Any], int | None]) -> int | None:
    if output.is_set("BENCHLEASE_NO_LEASE") and named:
        raise BenchleaseError("usage", "BENCHLEASE_NO_LEASE is only for this bench", f"Unset it, or {hosts.VARIABLE}.")
    if standing := _tokens_lease(options, named):
        return _enter(options, *standing)
    if not named:
        tokens.forget_if_from_elsewhere(options)
        return here(None)
    bench, receipt = _obtain("run", options, named)
    return _while_open(bench, lambda: _enter(options, bench.host, receipt))


def _enter(options: Namespace, host: str, receipt: Reply) -> int:
    """On a connection of its own, so that the command's streams and status are only its own."""
    output.note_evictions(receipt)
    words = [options.verb, *["--admit-login"] * options.admit_login, *["--json"] * options.json]
    command = ["--", *options.command] if options.verb == "run" else []  # A shell is the bench's.
    order = {"lease": receipt["lease"]["id"], "host": host, "arguments": [*words, *command]}
    terminal = "-t" if os.isatty(0) and os.isatty(1) else "-T"
    argv = hosts.ssh_command(host, [terminal], "--enter", json.dumps(order).encode().hex())
    ssh = spawn.start(argv, procfs.initial_environment(), (), setsid=False)
    status = os.waitstatus_to_exitcode(os.waitpid(ssh, 0)[1])
    return status if status >= 0 else 128 - status
