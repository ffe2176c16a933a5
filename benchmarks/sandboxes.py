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

from . import sizes
from .timing import Comparison, medians, medians_on

ROUNDS = 5
GPU = "lab.example/gpu=0"
IDLE = ["sh", "-c", "trap exit TERM; sleep 1h & wait"]
SANDBOX = {"name": "ours", "image": "lab/busybox", "command": IDLE, "cdi_devices": [GPU]}


def _requests(device: str) -> list[dict[str, object]]:
    return [{"driver": "cdi", "device_ids": [device], "count": 0}]


CONTAINER = {
    "name": "theirs",
    "image": "lab/busybox",
    "command": IDLE,
    "network_mode": "none",
    "device_requests": _requests(GPU),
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


def _four_tasks(device: dict[str, Any], **options: object) -> list[Task]:
    context = {"container": "theirs", "content": "{}", "container_path": "/context.json", "mode": 0o600}
    return [
        ("community.docker.docker_host_info", {}),
        ("community.docker.docker_container", {**CONTAINER, **device, "state": "present", **options}),
        ("community.docker.docker_container_copy_into", {**context, "owner_id": 0, "group_id": 0}),
        ("community.docker.docker_container", {**CONTAINER, **device}),
    ]


def _unchanged(bench: Bench, directory: Path, device: str, size: str) -> Iterator[Comparison]:
    playing, theirs = partial(_playing, bench, directory), {"device_requests": _requests(device)}
    ours, four, one = medians(
        ROUNDS,
        playing(("benchlease.confine.docker_gpu_sandbox", {**SANDBOX, "cdi_devices": [device]})),
        playing(*_four_tasks(theirs)),
        playing(("community.docker.docker_container", {**CONTAINER, **theirs})),
    )
    title = f"`docker_gpu_sandbox`, unchanged, {size}"
    yield Comparison(title, ours, "four community.docker tasks", four, goal=2)
    yield Comparison(title, ours, "one `docker_container` task", one, goal=1 / 1.1)


def _changing(bench: Bench, directory: Path) -> Iterator[Comparison]:
    playing = partial(_playing, bench, directory)
    replace, their_replace, execute, their_execute = medians(
        ROUNDS,
        playing(("benchlease.confine.docker_gpu_sandbox", {**SANDBOX, "recreate": True}), changes=True),
        playing(*_four_tasks({}, recreate=True), changes=True),
        playing(("benchlease.confine.docker_gpu_sandbox_exec", {"name": "ours", "command": "id"}), changes=True),
        playing(("community.docker.docker_container_exec", {"container": "theirs", "command": "id"}), changes=True),
    )
    yield Comparison("`docker_gpu_sandbox`, replacing", replace, "four community.docker tasks", their_replace)
    yield Comparison("`docker_gpu_sandbox_exec`", execute, "`docker_container_exec`, the floor", their_execute)


def _start(bench: Bench, device: str, size: str) -> Iterator[Comparison]:
    job = {**SANDBOX, "name": "timed", "command": "true", "detach": False, "cdi_devices": [device]}
    playbooks.task(bench, "docker_gpu_sandbox", job)
    bench.run(f"docker rm -f plain; docker create --name plain --network none --device {device} lab/busybox true")
    (times,) = medians_on([bench], "root", {name: (":", f"docker start -a {name}") for name in ("timed", "plain")})
    yield Comparison(f"a sandbox's start, {size}", times["timed"], "a plain container's", times["plain"], 1 / 1.25)


def _run(bench: Bench, device: str, size: str) -> Iterator[Comparison]:
    lines = {
        "ours": f"benchlease sandbox run --device {device} lab/busybox -- true",
        "plain": f"docker run --rm --network none --device {device} lab/busybox true",
    }
    (times,) = medians_on([bench], "root", {name: (":", line) for name, line in lines.items()}, rounds=3)
    yield Comparison(f"`sandbox run`, {size}", times["ours"], "`docker run --rm`, the floor", times["plain"], 1 / 2)


def compare(bench: Bench) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as scratch:
        _fetch_community_docker(Path(scratch))
        for mounts in (3, sizes.MOUNTS):
            progress(f"Timing sandboxes with {mounts} mounts")
            bench.run("docker rm -f ours theirs")
            device, size = sizes.add_spec(bench, mounts), f"{mounts:,} mounts"
            yield from _unchanged(bench, Path(scratch), device, size)
            yield from _start(bench, device, size)
            lines = {"exec": "exec ours -- true", "why": "why ours /bin"}
            commands = {verb: (":", f"benchlease sandbox {line}") for verb, line in lines.items()}
            (times,) = medians_on([bench], "root", {**commands, "plain": (":", "docker exec theirs true")}, rounds=5)
            for verb in lines:
                goal = 1 / 1.5 if verb == "exec" else None
                yield Comparison(
                    f"`sandbox {verb}`, {size}", times[verb], "`docker exec`, the floor", times["plain"], goal
                )
            yield from _run(bench, device, size)
        bench.run("rm /run/cdi/sized.json")
        yield from _changing(bench, Path(scratch))
