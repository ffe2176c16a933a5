"""The answer of `lease_info`."""

from __future__ import annotations

from typing import Any

from ..errors import BenchleaseError
from ..lease import cables, config, gpus, rows
from ..lease.client import Helper
from . import health, suggestions


def bench_info() -> dict[str, Any]:
    helper = Helper()
    status = answer = config.NO_HELPER if helper.places.is_own else helper.try_to_ask("why")
    if isinstance(status, BenchleaseError):
        status = {"mode": None, "reason": status.msg, "cause": status.code, "targets": [], "queue": [], "denials": []}
    survey, devices = cables.survey(config.targets_in(helper.places)), gpus.available()
    nodes = [node for cable in survey["cables"] if cables.is_for_boards(cable) for node in cable["nodes"]]
    nodes += [node[0] for device in (devices or {}).values() for node in device["nodes"]]
    return {
        **status,
        "leases": rows.leases_in(status),
        "cables": survey["cables"],
        "suggested_targets": {**survey["targets"], **suggestions.gpu_targets(devices or {})},
        "suggested_users": suggestions.users(nodes),
        "health": health.checks(answer, devices),
        "changed": False,
    }
