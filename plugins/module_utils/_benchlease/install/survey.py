"""The answer of `lease_info`."""

from __future__ import annotations

from typing import Any

from ..errors import BenchleaseError
from ..lease import cables, config, gpus, rows
from ..lease.client import Helper
from ..version import VERSION
from . import health, settings, suggestions


def bench_info() -> dict[str, Any]:
    helper = Helper()
    status = answer = config.NO_HELPER if helper.places.is_own else helper.try_to_ask("why")
    if isinstance(status, BenchleaseError):
        status = {"mode": None, "reason": status.msg, "cause": status.code, "targets": [], "queue": [], "denials": []}
    stored = config.if_any(helper.places)
    survey, devices = cables.survey(stored["targets"] if stored else {}), gpus.available()
    nodes = [node for cable in survey["cables"] if cables.is_for_boards(cable) for node in cable["nodes"]]
    nodes += [node[0] for device in (devices or {}).values() for node in device["nodes"]]
    return {
        **status,
        "version": status.get("version"),
        "collection_version": VERSION,
        "settings": settings.options_of(stored) if stored else {},
        "leases": rows.leases_in(status),
        "cables": survey["cables"],
        "suggested_targets": suggestions.with_gpus(survey["targets"], devices or {}),
        "suggested_users": stored["users"] if stored else suggestions.users(nodes),
        "health": health.checks(answer, devices),
        "changed": False,
    }
