"""What the tests of sandboxes share."""

import json
import shlex

import pytest

from lab import modules, playbooks

GPU = "lab.example/gpu=0"
LIBRARY = "/vendor/lib/liblabgpu.so.1"
SUPERVISOR = "/run/benchlease/supervisor"
OUTSIDE_POLICY = "/sys/class/net/lo/address"
PODMAN = {"docker_host": "unix:///run/podman/podman.sock", "spec_dirs": ["/etc/cdi", "/var/run/cdi"]}
IDLE = ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]


def inventory(bench, engine="docker"):
    return bench.run(f"{engine} ps -aq; {engine} volume ls -q | grep -v benchlease-runtime; true").stdout


@pytest.fixture
def nothing_is_left(bench):
    before = inventory(bench)
    yield
    bench.run("rm -f /run/cdi/*")
    assert inventory(bench) == before


def sandbox(bench, *flags, **options):
    """With flags of Ansible's, it goes through Ansible."""
    defaults = {"name": "box", "image": "lab/busybox", "cdi_devices": [GPU]}
    if not flags:
        return modules.run(bench, "docker_gpu_sandbox", defaults | options)
    return playbooks.task(bench, "docker_gpu_sandbox", defaults | options, *flags)


def execute(bench, *script, **options):
    defaults = {"name": "box", "argv": ["sh", "-c", "\n".join(script)]}
    return modules.run(bench, "docker_gpu_sandbox_exec", defaults | options)


def run(bench, *script, **options):
    defaults = {"command": ["sh", "-c", "\n".join(script)], "detach": False, "cleanup": True}
    return sandbox(bench, **defaults | options)


def lines(result):
    assert "code" not in result, result
    return result.get("output", result.get("stdout")).splitlines()


def write_command(path):
    return f"(: >{path}) 2>/dev/null && echo writes || echo refused"


def image(bench, script, *instructions, base="lab/busybox"):
    """An image, changed by a script and by Dockerfile instructions."""
    changes = shlex.join(word for instruction in instructions for word in ("--change", instruction))
    bench.run(f"docker run --name draft --network none {base} sh -ec {shlex.quote(script)}")
    bench.run(f"docker commit {changes} draft lab/changed && docker rm draft")
    return "lab/changed"


def add_spec(bench, version="0.7.0", **edits):
    spec = {"cdiVersion": version, "kind": "lab.example/more", "devices": [{"name": "x", "containerEdits": edits}]}
    bench.run("mkdir -p /run/cdi; cat >/run/cdi/more.json", stdin=json.dumps(spec))
    return ["lab.example/more=x"]
