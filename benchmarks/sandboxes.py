"""Sandboxes beside community.docker's modules and beside plain containers."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from lab import Bench, playbooks, progress
from lab.host import CHECKOUT

from .timing import Comparison, medians, medians_on

ROUNDS = 9
GPU = "lab.example/gpu=0"
IDLE = ["sh", "-c", "trap exit TERM; sleep 1h & wait"]
SANDBOX = {"name": "ours", "image": "lab/busybox", "command": IDLE, "cdi_devices": [GPU]}
CONTAINER = {
    "name": "theirs",
    "image": "lab/busybox",
    "command": IDLE,
    "network_mode": "none",
    "device_requests": [{"driver": "cdi", "device_ids": [GPU], "count": 0}],
}
Task = tuple[str, dict[str, Any]]


def _fetch_community_docker(directory: Path) -> None:
    progress("Fetching community.docker")
    pip = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--group", "peer-collections", "-d", directory]
    subprocess.run(list(map(str, pip)), cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory, [name for name in wheel.namelist() if "/community/docker/" in name])
    os.environ["ANSIBLE_COLLECTIONS_PATH"] += f":{directory}"


def _playing(bench: Bench, directory: Path, *tasks: Task, changes: bool = False) -> Callable[[], object]:
    """Unless it `changes`, a run after the first fails if a task isn't ok."""
    playbook = Path(tempfile.mkstemp(".yml", dir=directory)[1])
    steps = [{module: arguments} for module, arguments in tasks]
    playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": steps}]))
    playbooks.play(bench, playbook)
    if not changes and "changed=0" not in (report := playbooks.play(bench, playbook)):
        raise SystemExit(f"this should have changed nothing:\n{report}")
    return partial(playbooks.play, bench, playbook)


def _four_tasks(**options: object) -> list[Task]:
    context = {"container": "theirs", "content": "{}", "container_path": "/context.json", "mode": 0o600}
    return [
        ("community.docker.docker_host_info", {}),
        ("community.docker.docker_container", {**CONTAINER, "state": "present", **options}),
        ("community.docker.docker_container_copy_into", {**context, "owner_id": 0, "group_id": 0}),
        ("community.docker.docker_container", CONTAINER),
    ]


def _tasks(bench: Bench, directory: Path) -> Iterator[Comparison]:
    progress("Timing the sandbox's modules")
    playing = partial(_playing, bench, directory)
    ours, four, one = medians(
        ROUNDS,
        playing(("benchlease.confine.docker_gpu_sandbox", SANDBOX)),
        playing(*_four_tasks()),
        playing(("community.docker.docker_container", CONTAINER)),
    )
    yield Comparison("`docker_gpu_sandbox`, unchanged", ours, "four community.docker tasks", four, goal=2)
    yield Comparison("`docker_gpu_sandbox`, unchanged", ours, "one `docker_container` task", one, goal=1 / 1.1)
    replace, their_replace, execute, their_execute = medians(
        ROUNDS,
        playing(("benchlease.confine.docker_gpu_sandbox", {**SANDBOX, "recreate": True}), changes=True),
        playing(*_four_tasks(recreate=True), changes=True),
        playing(("benchlease.confine.docker_gpu_sandbox_exec", {"name": "ours", "command": "id"}), changes=True),
        playing(("community.docker.docker_container_exec", {"container": "theirs", "command": "id"}), changes=True),
    )
    yield Comparison("`docker_gpu_sandbox`, replacing", replace, "four community.docker tasks", their_replace)
    yield Comparison("`docker_gpu_sandbox_exec`", execute, "`docker_container_exec`, the floor", their_execute)


def _starts(bench: Bench) -> Iterator[Comparison]:
    progress("Timing starts")
    mounts = [{"hostPath": "/etc/hostname", "containerPath": f"/v/{n}", "options": ["ro", "bind"]} for n in range(200)]
    devices = [{"name": "x", "containerEdits": {"mounts": mounts}}]
    spec = json.dumps({"cdiVersion": "0.7.0", "kind": "lab.example/large", "devices": devices})
    for title, device in (("a sandbox's start", GPU), ("the same, with 200 mounts", "lab.example/large=x")):
        if device != GPU:
            bench.run("cat >/run/cdi/large.json", stdin=spec)
        job = {**SANDBOX, "name": "timed", "command": "true", "detach": False, "cdi_devices": [device]}
        playbooks.task(bench, "docker_gpu_sandbox", job)
        bench.run(f"docker rm -f plain; docker create --name plain --network none --device {device} lab/busybox true")
        supervised, plain = medians_on(bench, "root", *(("true", f"docker start -a {n}") for n in ("timed", "plain")))
        yield Comparison(title, supervised, "a plain container's, the floor", plain, goal=1 / 1.25)
    bench.run("rm /run/cdi/large.json")


def compare(bench: Bench) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        _fetch_community_docker(Path(scratch))
        yield from _tasks(bench, Path(scratch))
    commands = ("benchlease sandbox exec ours -- true", "benchlease sandbox why ours /bin", "docker exec theirs true")
    execute, why, plain = medians_on(bench, "root", *(("true", line) for line in commands))
    yield Comparison("`sandbox exec`", execute, "`docker exec`, the floor", plain)
    yield Comparison("`sandbox why`", why, "`docker exec`, the floor", plain)
    yield from _starts(bench)
