"""Verbs on other benches: which hosts a command is for, and taking or entering a lease there."""

from __future__ import annotations

import os

from ..client import hosts, remote
from ..client.connection import Connection
from ..client.remote import RemoteBench
from ..errors import BenchleaseError
from ..fleet.choice import Choice
from ..protocol import errors, requests
from . import leases, output, run, status, tokens
from .remote_run import RemoteRun

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable
    from typing import Any


def carry_out(options: Namespace, here: Callable[[Any], int | None]) -> int | None:
    """`here` carries the verb out on a bench, which is this one for None."""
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
        return status.of_fleet(options, named)
    if options.verb in ("cables", "doctor", "usage"):
        from . import surveys

        return surveys.of_fleet(options, named)
    if options.verb == "acquire":
        wish = leases.acquire_request(options)
        bench, receipt = Choice(wish, options.timeout, output.note).obtain(named)
        receipt["host"], receipt["token"] = bench.host, tokens.on_host(wish.token, bench.host)
        return _while_open(bench, lambda: leases.hand_token_to_user(options, bench, receipt))
    bench = RemoteBench(hosts.only(named, f"`{options.verb}`"))
    return _while_open(bench, lambda: here(bench))


def _while_open(bench: RemoteBench, work: Callable[[], int | None]) -> int | None:
    try:
        return work()
    finally:
        remote.close([bench])


def _tokens_lease(options: Namespace, named: list[str]) -> tuple[str, int] | None:
    """Its host and id, if the command is to run in it. A token with no host could be of any bench at hand."""
    token, issuer = tokens.read(options, required=tokens.counts(options)), tokens.host_of(options)
    if not token or options.tag or not (issuer or named):
        return None
    if not issuer and tokens.counts(options):
        issuer = hosts.only(named, "a token")
    benches, refusals = list(map(RemoteBench, hosts.listed([issuer]) or named)), []
    try:
        for bench, answer in remote.ask_all(benches, requests.LookUp(token=token, targets=options.targets)):
            if isinstance(answer, BenchleaseError):
                refusals.append(answer)
            elif answer["is_known"]:
                return (bench.host, answer["lease"]) if answer["lease"] else None
    finally:
        remote.close(benches)
    if not issuer and _is_of_this_bench(token):
        return None
    raise min(refusals, key=lambda error: error.code != "invalid_token", default=errors.invalid_token())


def _is_of_this_bench(token: str) -> bool:
    try:
        return Connection().ask(requests.LookUp(token=token))["is_known"]
    except BenchleaseError as error:
        return error.code == "invalid_token"


def _run(options: Namespace, named: list[str], here: Callable[[Any], int | None]) -> int | None:
    if output.is_set("BENCHLEASE_NO_LEASE") and named:
        raise BenchleaseError("usage", "BENCHLEASE_NO_LEASE is only for this bench", f"Unset it, or {hosts.VARIABLE}.")
    job = RemoteRun(options)  # A wrong path or port is refused ahead of a long wait.
    if options.join and not named:
        return here(None)
    if standing := _lease_to_join(options, named) if options.join else _tokens_lease(options, named):
        (bench,) = remote.for_commands([standing[0]])
        return _while_open(bench, lambda: job.run(bench, standing[1], is_holding=False))
    if not named:
        tokens.forget_if_from_elsewhere(options)
        return here(None)
    bench, receipt = Choice(run.run_request(options, token=""), options.timeout, output.note).obtain(named)
    output.note_evictions(receipt)
    return _while_open(bench, lambda: job.run(bench, receipt["lease"]["id"] or 0, is_holding=True))


def _lease_to_join(options: Namespace, named: list[str]) -> tuple[str, int]:
    """Its host and id."""
    answers = remote.ask_each(named, requests.Join(targets=options.targets))
    found = {host: answer["lease"] for host, answer in answers.items() if not isinstance(answer, BenchleaseError)}
    if not found:
        refusals = (answer for answer in answers.values() if isinstance(answer, BenchleaseError))
        raise min(refusals, key=lambda error: error.code != "not_allowed")
    return (host := hosts.only(list(found), "--join")), found[host]
