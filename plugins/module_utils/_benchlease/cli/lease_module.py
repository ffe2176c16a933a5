"""The module `lease`, as a client of its host's keeper or of other benches."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from .. import durations
from ..client import hosts, remote, tables, taking
from ..client.connection import Connection
from ..client.remote import RemoteBench
from ..config import locations, stored
from ..errors import BenchleaseError
from ..fleet.choice import Choice
from ..protocol import requests

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..client.connection import Bench
    from ..protocol import replies

    Options = dict[str, Any]  # Ansible's, checked against the module's argument spec.


def _seconds(options: Options, name: str) -> int:
    try:
        return durations.seconds_in(options[name]) if options[name] else 0
    except ValueError as error:
        raise BenchleaseError("invalid_option", f"{name}: {error}", "Give it a unit: s, m, h or d.") from None


def _standing(bench: Bench, token: str, may_be_over: bool) -> replies.Receipt | None:
    try:
        return bench.ask(requests.Describe(token=token)) if token else None
    except BenchleaseError as error:
        if error.code == "invalid_token" and may_be_over:
            return None
        raise


def converge_lease(options: Options, check_mode: bool) -> dict[str, object]:
    token, _, issuer = options["token"].strip().partition("@")
    is_absent, named = options["state"] == "absent", hosts.listed(options["hosts"])
    names_some = bool(options["targets"] or (any(options["tag"]) and not is_absent))
    if not (token or names_some):
        raise BenchleaseError("invalid_option", "the task names no lease", "Set targets, tag or token.")
    with ExitStack() as connections:
        bench: Bench = Connection()
        if issuer or (named and (token or is_absent)):
            bench = RemoteBench(hosts.only(hosts.listed([issuer]) or named, "a token or a release"))
            connections.callback(remote.close, [bench])
        elif not named and locations.in_use().is_own:
            raise stored.NO_HELPER
        standing = _standing(bench, token, may_be_over=names_some or is_absent)
        if is_absent:
            return _release(bench, token, standing, options, check_mode)
        if standing:
            reply = {**_renew(bench, token, standing, options, check_mode), "changed": False}
        else:
            reply = {**_take(named or hosts.listed([issuer]), options, check_mode), "changed": True}
    return {**reply, "warnings": [f"the lease is advisory: {reply['reason']}"] * (reply["mode"] == "advisory")}


def _renew(
    bench: Bench, token: str, standing: replies.Receipt, options: Options, check_mode: bool
) -> Mapping[str, object]:
    lacking = {name.lower() for name in options["targets"]} - set(map(str.lower, standing["lease"]["targets"]))
    if lacking:
        message = f"the token's lease doesn't have {', '.join(sorted(lacking))}"
        raise BenchleaseError("invalid_option", message, "Leave the token out, to take a new lease.")
    ttl = _seconds(options, "ttl")
    return standing if check_mode else bench.ask(requests.Renew(token=token, ttl=ttl))


def _take(named: list[str], options: Options, check_mode: bool) -> Mapping[str, object]:
    timeout = _seconds(options, "timeout")
    terms = {"ttl": _seconds(options, "ttl"), "token": taking.new_token(), "wait": options["wait"] or bool(timeout)}
    wish = requests.Acquire(**{**options, **terms, "tag": ",".join(filter(None, options["tag"]))})
    if check_mode and named:
        return {"mode": None, "reason": None, "token": "", "host": named[0]}
    if check_mode:
        status = Connection().ask(requests.Status(targets=wish.targets))
        return {"mode": status["mode"], "reason": status["reason"], "token": ""}
    if not named:
        return taking.acquire(Connection(), wish, timeout, lambda _: None)
    bench, receipt = Choice(wish, timeout, lambda _: None).obtain(named)
    remote.close([bench])
    return {**receipt, "token": wish.token, "host": bench.host}


def _release(
    bench: Bench, token: str, standing: replies.Receipt | None, options: Options, check_mode: bool
) -> dict[str, object]:
    """With a token, the targets don't count: by now they may be in someone else's lease."""
    own, targets = [standing["lease"]] if standing else [], options["targets"]
    leases = own if token else tables.leases_in(bench.ask(requests.Status(targets=targets))["targets"])
    if leases and not check_mode:
        leases = bench.ask(requests.Release(token=token, targets=[] if token else targets, force=options["force"]))[
            "released"
        ]
    return {"changed": bool(leases), "released": leases}
