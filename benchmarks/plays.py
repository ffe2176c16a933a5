"""The role and the modules, each as a whole Ansible run over ssh with pipelining."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from lab import Bench, LabError, playbooks, progress
from lab.host import run

from .timing import Comparison, medians

ROLE_PLAYBOOK = Path(__file__).with_name("role.yml")
ROUNDS = 7


def _task(bench: Bench, module: str, arguments: dict[str, Any]) -> None:
    if "code" in (result := playbooks.task(bench, module, arguments)):
        raise LabError(str(result))


def compare(bench: Bench) -> Iterator[Comparison]:
    progress("Timing the role and the modules")
    ours, conventional = (
        partial(playbooks.play, bench, ROLE_PLAYBOOK, "-e", json.dumps({"role_under_test": name}))
        for name in ("benchlease.confine.lease_confine", "conventional")
    )
    role, their_role, ping, resolve, host, info, lease = medians(
        ROUNDS,
        ours,
        conventional,
        partial(run, "ansible", bench.name, "-i", bench.inventory, "-m", "ping"),
        partial(_task, bench, "cdi_resolve", {"cdi_devices": ["lab.example/gpu=0"]}),
        partial(_task, bench, "gpu_sandbox_host_setup", {}),
        partial(_task, bench, "lease_info", {}),
        partial(_task, bench, "lease", {"targets": ["kv260"], "ttl": "1s", "wait": True}),
    )
    yield Comparison("the role, unchanged", role, "a conventional 12-task role, unchanged", their_role, goal=5)
    yield Comparison("the role, unchanged", role, "`ping`, the floor", ping)
    yield Comparison("`cdi_resolve`", resolve, "`ping`, the floor", ping, goal=1 / 1.15)
    yield Comparison("`gpu_sandbox_host_setup`, unchanged", host, "`ping`, the floor", ping)
    yield Comparison("`lease_info`", info, "`ping`, the floor", ping)
    yield Comparison("`lease`", lease, "`ping`, the floor", ping)
