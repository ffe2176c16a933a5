"""The modules `lease` and `lease_info`, as clients of the bench's helper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import BenchleaseError
from ..install import health
from ..lease import cables, config, durations
from ..lease.client import Helper
from .waiting import WISH, Wait

if TYPE_CHECKING:
    from ..lease.client import Reply

NOT_INSTALLED = BenchleaseError("not_installed", "this bench has no root helper", config.SET_UP)


def _seconds(options: dict[str, Any], name: str) -> int:
    try:
        return durations.seconds_in(options[name]) if options[name] else 0
    except ValueError as error:
        raise BenchleaseError("invalid_option", f"{name}: {error}", "Give it a unit: s, m, h or d.") from None


def _standing(helper: Helper, token: str, may_be_over: bool) -> Reply | None:
    try:
        return helper.ask("describe", token=token) if token else None
    except BenchleaseError as error:
        if error.code == "invalid_token" and may_be_over:
            return None
        raise


def converge_lease(options: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    helper, token, is_absent = Helper(), options["token"].strip(), options["state"] == "absent"
    if helper.places.is_own:
        raise NOT_INSTALLED
    names_some = bool(options["targets"] or (options["tag"] and not is_absent))
    if not (token or names_some):
        raise BenchleaseError("invalid_option", "the task names no lease", "Set targets, tag or token.")
    standing = _standing(helper, token, may_be_over=names_some or is_absent)
    if is_absent:
        return _release(helper, token, standing, options["targets"], check_mode)

    ttl, timeout = _seconds(options, "ttl"), _seconds(options, "timeout")
    if standing:
        lacking = {name.lower() for name in options["targets"]} - set(map(str.lower, standing["lease"]["targets"]))
        if lacking:
            message = f"the token's lease doesn't have {', '.join(sorted(lacking))}"
            raise BenchleaseError("invalid_option", message, "Leave the token out, to take a new lease.")
        reply = {**(standing if check_mode else helper.ask("renew", token=token, ttl=ttl)), "changed": False}
    elif check_mode:
        status = helper.ask("status", targets=options["targets"])
        reply = {"mode": status["mode"], "reason": status["reason"], "token": "", "changed": True}
    else:
        wish = {**{name: options[name] for name in WISH}, "ttl": ttl}
        reply = {**Wait(helper, timeout, lambda _: None).obtain("acquire", wish), "changed": True}
    return {**reply, "warnings": [f"the lease is advisory: {reply['reason']}"] * (reply["mode"] == "advisory")}


def _release(helper: Helper, token: str, standing: Reply | None, targets: list[str], check_mode: bool) -> Reply:
    """With a token, the targets don't count: by now they may be in someone else's lease."""
    own = [standing["lease"]] if standing else []
    leases = own if token else _leases(helper.ask("status", targets=targets))
    if leases and not check_mode:
        leases = helper.ask("release", token=token, targets=[] if token else targets)["released"]
    return {"changed": bool(leases), "released": leases}


def _leases(status: Reply) -> list[Reply]:
    return list({target["lease"]["id"]: target["lease"] for target in status["targets"] if target["lease"]}.values())


def bench_info() -> dict[str, Any]:
    helper = Helper()
    answer = NOT_INSTALLED if helper.places.is_own else helper.try_status()
    status = (
        {"mode": None, "reason": answer.msg, "targets": [], "queue": []} if isinstance(answer, Exception) else answer
    )
    survey = cables.survey(config.targets_in(helper.places))
    found = {"leases": _leases(status), "cables": survey["cables"], "suggested_targets": survey["targets"]}
    return {**status, **found, "health": health.checks(answer), "changed": False}
