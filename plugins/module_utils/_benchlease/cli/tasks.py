"""The module `lease`, as a client of its host's helper or of other benches."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..errors import BenchleaseError
from ..fleet import hosts, remote
from ..fleet.choice import Choice
from ..fleet.remote import RemoteBench
from ..lease import config, durations, locations, rows
from ..lease.client import Helper
from .waiting import WISH, Wait

if TYPE_CHECKING:
    from ..lease.client import Reply


def _seconds(options: dict[str, Any], name: str) -> int:
    try:
        return durations.seconds_in(options[name]) if options[name] else 0
    except ValueError as error:
        raise BenchleaseError("invalid_option", f"{name}: {error}", "Give it a unit: s, m, h or d.") from None


def _standing(helper: Helper | RemoteBench, token: str, may_be_over: bool) -> Reply | None:
    try:
        return helper.ask("describe", token=token) if token else None
    except BenchleaseError as error:
        if error.code == "invalid_token" and may_be_over:
            return None
        raise


def converge_lease(options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    token, _, issuer = options["token"].strip().partition("@")
    is_absent, named = options["state"] == "absent", hosts.listed(options["hosts"])
    names_some = bool(options["targets"] or (options["tag"] and not is_absent))
    if not (token or names_some):
        raise BenchleaseError("invalid_option", "the task names no lease", "Set targets, tag or token.")
    with ExitStack() as connections:
        helper: Helper | RemoteBench = Helper()
        if issuer or (named and (token or is_absent)):
            helper = RemoteBench(hosts.only(hosts.listed([issuer]) or named, "a token or a release"))
            connections.callback(remote.close, [helper])
        elif not named and locations.in_use().is_own:
            raise config.NO_HELPER
        standing = _standing(helper, token, may_be_over=names_some or is_absent)
        if is_absent:
            return _release(helper, token, standing, options["targets"], check_mode)
        if standing:
            reply = {**_renew(helper, token, standing, options, check_mode), "changed": False}
        else:
            reply = {**_take(named or hosts.listed([issuer]), options, check_mode), "changed": True}
    return {**reply, "warnings": [f"the lease is advisory: {reply['reason']}"] * (reply["mode"] == "advisory")}


def _renew(helper: Helper | RemoteBench, token: str, standing: Reply, options: Reply, check_mode: bool) -> Reply:
    lacking = {name.lower() for name in options["targets"]} - set(map(str.lower, standing["lease"]["targets"]))
    if lacking:
        message = f"the token's lease doesn't have {', '.join(sorted(lacking))}"
        raise BenchleaseError("invalid_option", message, "Leave the token out, to take a new lease.")
    ttl = _seconds(options, "ttl")
    return standing if check_mode else helper.ask("renew", token=token, ttl=ttl)


def _take(named: list[str], options: Reply, check_mode: bool) -> Reply:
    wish, timeout = {**{n: options[n] for n in WISH}, "ttl": _seconds(options, "ttl")}, _seconds(options, "timeout")
    if check_mode:
        status = {"mode": None, "reason": None} if named else Helper().ask("status", targets=options["targets"])
        return {
            "mode": status["mode"],
            "reason": status["reason"],
            "token": "",
            **({"host": named[0]} if named else {}),
        }
    if not named:
        return Wait(Helper(), timeout, lambda _: None).obtain("acquire", wish)
    bench, receipt = Choice("acquire", wish, timeout, lambda _: None).obtain(named)
    remote.close([bench])
    return {**receipt, "host": bench.host}


def _release(
    helper: Helper | RemoteBench, token: str, standing: Reply | None, targets: list[str], check_mode: bool
) -> Reply:
    """With a token, the targets don't count: by now they may be in someone else's lease."""
    own = [standing["lease"]] if standing else []
    leases = own if token else rows.leases_in(helper.ask("status", targets=targets))
    if leases and not check_mode:
        leases = helper.ask("release", token=token, targets=[] if token else targets)["released"]
    return {"changed": bool(leases), "released": leases}
