"""Our CDI fixtures, through the module and through a sandbox's supervisor."""

from lab import playbooks
from tests.cdi_cases import each_case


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
