"""What passes between the driver and the supervisor, through the supervisor's volume."""

from __future__ import annotations

from typing import Any, TypedDict

from ..cdi import context
from ..cdi.paths import SUPERVISOR

PLAN = f"{SUPERVISOR}/plan.json"
CONTEXT = f"{SUPERVISOR}/{context.FILE_NAME}"
VERDICT = f"{SUPERVISOR}/verdict.json"
VERSION = 1  # Of the plan and the verdict, which a later release may find in a running sandbox.


class Plan(TypedDict):
    version: int
    runtime: str  # Where the supervisor's Python is mounted.
    has_devices: bool
    only_resolve: bool  # To learn why the daemon refuses the devices; nothing is run.
    user: str
    may_be_root: bool
    groups: list[str]
    environment: dict[str, str]
    policy: dict[str, Any]
    mounts: dict[str, str]  # The task's own, each with its access.
    cuda_compat: bool
