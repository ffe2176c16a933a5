"""Leases and targets as users see them. Tokens never appear here."""

from __future__ import annotations

import time

from .reconcile import mode_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .ledger import Lease
    from .reconcile import BenchState


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m" if minutes else f"{rest}s"


def summary(lease: Lease) -> str:
    """Such as: alice (nightly) for 5m, 55m left: bring-up"""
    now = time.time()
    text = f"{lease.user} ({lease.label})" if lease.label else lease.user
    text += f" for {_duration(now - lease.started)}"
    if lease.ending:
        text += ", ending once its processes have stopped"
    elif lease.expires is not None and lease.expires > now:
        text += f", {_duration(lease.expires - now)} left"
    else:
        text += ", until its command ends"
    return f"{text}: {lease.purpose}" if lease.purpose else text


def lease_report(lease: Lease) -> dict[str, object]:
    return {
        "id": lease.id,
        "targets": lease.targets,
        "user": lease.user,
        "label": lease.label,
        "purpose": lease.purpose,
        "started": _timestamp(lease.started),
        "expires": _timestamp(lease.expires) if lease.expires else None,
        "summary": summary(lease),
    }


def bench_report(config: Config, state: BenchState) -> dict[str, object]:
    held = {name: lease_report(lease) for lease in state.leases for name in lease.targets}
    targets = [
        {
            "name": name,
            "state": "leased" if name in held else "free",
            "lease": held.get(name),
            "tags": target["tags"],
            "nodes": sorted(state.hardware.nodes(name).values()),
            "absent": state.hardware.absent(name),
        }
        for name, target in config["targets"].items()
    ]
    return {**mode_of(state.guard_error), "targets": targets}
