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
    devices = {"cdi_devices": ["lab.example/gpu=0"]}
    sandbox = {"name": "timed", "image": "lab/busybox", "command": "sleep 1h", **devices}
    role, their_role, ping, resolve, unchanged_sandbox = medians(
        ROUNDS,
        ours,
        conventional,
        partial(run, "ansible", bench.name, "-i", bench.inventory, "-m", "ping"),
        partial(_task, bench, "cdi_resolve", devices),
        partial(_task, bench, "docker_gpu_sandbox", sandbox),
    )
    yield Comparison("the role, unchanged", role, "a conventional 12-task role, unchanged", their_role, goal=5)
    yield Comparison("the role, unchanged", role, "`ping`, the floor", ping)
    yield Comparison("`cdi_resolve`", resolve, "`ping`, the floor", ping, goal=1 / 1.15)
    yield Comparison("`docker_gpu_sandbox`, unchanged", unchanged_sandbox, "`ping`, the floor", ping)

    _task(bench, "docker_gpu_sandbox", {**sandbox, "command": "true", "detach": False})
    bench.run("docker create --name plain --network none --device lab.example/gpu=0 lab/busybox true")
    timed = "hyperfine -N -w2 -r20 --export-json t.json 'docker start -a timed' 'docker start -a plain' >/dev/null"
    supervised, plain = json.loads(bench.run(f"{timed} && cat t.json").stdout)["results"]
    yield Comparison("a sandbox's start", supervised["median"], "a plain container's, the floor", plain["median"])
