"""The answer of `lease_info`."""

from __future__ import annotations

from typing import Any

from ..client import tables
from ..client.connection import Connection
from ..config import settings, stored
from ..errors import BenchleaseError
from ..hardware import gpus
from ..protocol import requests
from ..version import VERSION
from . import cables, health, suggestions


def bench_info() -> dict[str, Any]:
    keeper = Connection()
    answer = (
        stored.NO_HELPER
        if keeper.places.is_own
        else health.try_to_ask(keeper, requests.Why(since=requests.USUAL_PERIOD))
    )
    if isinstance(answer, BenchleaseError):
        nothing: dict[str, object] = {key: [] for key in ("targets", "leases", "queue", "denials")}
        status = {"mode": None, "version": None, "reason": answer.msg, "cause": answer.code, **nothing}
    else:
        status = {**answer, "leases": tables.leases_in(answer["targets"])}
    config = stored.if_any(keeper.places)
    survey, devices = cables.survey(config["targets"] if config else {}), gpus.available()
    nodes = [node for cable in survey["cables"] if cables.is_for_boards(cable) for node in cable["nodes"]]
    nodes += [path for device in (devices or {}).values() for path in device.nodes]
    return {
        **status,
        "collection_version": VERSION,
        "settings": settings.options_of(config) if config else {},
        "cables": survey["cables"],
        "suggested_targets": suggestions.with_gpus(survey["targets"], devices or {}),
        "suggested_users": config["users"] if config else suggestions.users(nodes),
        "health": health.checks(answer, devices),
        "changed": False,
    }
