"""Our CDI fixtures through the module and through a sandbox's supervisor, and public specs through the module."""

import json
from pathlib import Path

import pytest

from lab import playbooks
from tests.cdi_cases import each_case

pytestmark = pytest.mark.long

PUBLIC_SPECS = Path(__file__).parents[3] / "shared/cdi-specs"


def install(bench, case):
    bench.run("mkdir -p /run/cdi; rm -f /run/cdi/*")
    for file in case.directory.iterdir():
        bench.run(f"cat >/run/cdi/{file.name}", stdin=file.read_text())


@each_case
def test_module_and_supervisor(bench, case):
    install(bench, case)
    case.check(playbooks.task(bench, "cdi_resolve", case.options))

    before = bench.run("docker ps -aq; docker volume ls -q").stdout
    opens = "; ".join(f": <{path}" for path in case.fields.get("device_nodes", {}) | case.fields.get("mounts", {}))
    sandbox = {"name": "box", "image": "lab/busybox", "command": ["sh", "-ec", opens], "detach": False, "cleanup": True}
    case.check(playbooks.task(bench, "docker_gpu_sandbox", case.options | sandbox))
    assert bench.run("docker ps -aq; docker volume ls -q").stdout == before


@pytest.mark.skipif(not PUBLIC_SPECS.is_dir(), reason="the public CDI specs aren't in ../shared/cdi-specs")
@pytest.mark.parametrize(
    "name", ["nvidia-8gpu-2022.yaml", "nvidia-wsl2.yaml", "eve-jp5-jetson-orin-nano.yaml", "eve-jp6-jetson-orin.yaml"]
)
def test_cdi_resolve_gives_the_recorded_answers(bench, name):
    bench.run(
        "mkdir -p /run/cdi; rm -f /run/cdi/*; cat >/run/cdi/public.yaml",
        stdin=(PUBLIC_SPECS / "files" / name).read_text(),
    )
    for device, answer in json.loads((PUBLIC_SPECS / "expected.json").read_text())[name]["devices"].items():
        result = playbooks.task(bench, "cdi_resolve", {"cdi_devices": [device]})
        for kind in ("device_nodes", "mounts"):
            assert [entry["path"] for entry in result[kind]] == answer[kind]
        assert (result["additional_gids"], result["changed"]) == (answer["additional_gids"], False)
