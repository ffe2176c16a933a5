"""The role and the modules, each as a whole Ansible run over ssh with pipelining."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from lab import Bench, playbooks, progress
from lab.fleet import Fleet
from lab.host import run

from . import sizes
from .timing import Comparison, medians

ROLE_PLAYBOOK = Path(__file__).with_name("role.yml")
OUR_ROLE = "benchlease.confine.lease_confine"
ROUNDS = 5
MODULE_ROUNDS = 11  # Their differences are smaller than the noise of one run.


def _task(bench: Bench, module: str, arguments: dict[str, Any]) -> None:
    run("ansible", bench.name, "-i", bench.inventory, "-m", module, "-a", json.dumps(arguments) if arguments else "")


def role(where: Bench | Fleet, name: str, *options: str) -> Callable[[], object]:
    return partial(playbooks.play, where, ROLE_PLAYBOOK, "-e", json.dumps({"role_under_test": name}), *options)


def compare(bench: Bench) -> Iterator[Comparison]:
    sizes.make_nodes(bench)
    for targets, mounts in ((1, 3), (sizes.TARGETS, sizes.MOUNTS)):
        progress(f"Timing the role and the modules with {targets} targets")
        variables = {f"lease_confine_{name}": value for name, value in sizes.options(targets).items()}
        (file := bench.directory / "variables.json").write_text(json.dumps(variables))
        ours, theirs = medians(ROUNDS, role(bench, OUR_ROLE, "-e", f"@{file}"), role(bench, "conventional"))
        ping, resolve, host, info, lease = medians(
            MODULE_ROUNDS,
            partial(_task, bench, "ping", {}),
            partial(_task, bench, "benchlease.confine.cdi_resolve", {"cdi_devices": [sizes.add_spec(bench, mounts)]}),
            partial(_task, bench, "benchlease.confine.gpu_sandbox_host_setup", {}),
            partial(_task, bench, "benchlease.confine.lease_info", {}),
            partial(_task, bench, "benchlease.confine.lease", {"targets": ["kv260"], "ttl": "1s", "wait": True}),
        )
        size, floor = f"{targets} target{'s' * (targets > 1)}", "`ping`, the floor"
        yield Comparison(f"the role, unchanged, {size}", ours, "a conventional 12-task role", theirs, goal=5)
        yield Comparison(f"`cdi_resolve`, {mounts:,} mounts", resolve, floor, ping, goal=1 / 1.15)
        yield Comparison(f"`lease_info`, {size}", info, floor, ping)
        yield Comparison(f"`lease`, {size}", lease, floor, ping)
    yield Comparison("`gpu_sandbox_host_setup`, unchanged", host, floor, ping)
    bench.run("rm /run/cdi/sized.json; benchlease release kv260 --force")
    playbooks.play(bench)
