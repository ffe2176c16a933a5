"""The role `gpu_sandbox_host`, from a bench whose daemon has CDI off."""

import json
import re

import pytest

from lab import LabError, playbooks
from tests.sandboxes import lines, run

pytestmark = pytest.mark.long

CONFIG = "/etc/docker/daemon.json"
SETTINGS = {"log-opts": {"max-size": "10m"}, "labels": ["site=zürich"], "features": {"buildkit": True}}
BYSTANDER = "docker run -d --name bystander --network none --stop-timeout 0 lab/busybox sleep 1h"
SPEC_DIRS = "docker info -f '{{len .CDISpecDirs}}'"


def configure(bench, settings):
    saved = "\ufeff" + json.dumps(settings, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    bench.run(f"cat >{CONFIG}; chmod 600 {CONFIG}; lab-import-busybox", stdin=saved)


def setup(bench, *flags, **options):
    return playbooks.task(bench, "gpu_sandbox_host_setup", options, *flags)


def role(bench, tmp_path, *flags):
    playbook = tmp_path / "role.yml"
    playbook.write_text("[{hosts: all, gather_facts: false, roles: [benchlease.confine.gpu_sandbox_host]}]")
    return int(re.search(r"changed=(\d+)", playbooks.play(bench, playbook, *flags))[1])


def pid_of_bystander(bench):
    return int(bench.run("docker inspect -f '{{.State.Pid}}' bystander").stdout)


def test_the_role_installs_the_packages_and_switches_cdi_on(bare_bench, tmp_path):
    configure(bare_bench, SETTINGS)
    bare_bench.run("dpkg -r python3-docker python3-yaml")
    assert run(bare_bench, "true", image="127.0.0.1:1/to-pull")["code"] == "missing_dependency"
    before = bare_bench.run(f"cat {CONFIG}").stdout
    preview = setup(bare_bench, "--check", "--diff", "-vvv")
    assert (preview["diff"]["after"], preview["missing_packages"]) == (
        {"features": {"buildkit": True, "cdi": True}},
        ["python3-docker", "python3-yaml"],
    )
    assert bare_bench.run(f"cat {CONFIG}; {SPEC_DIRS}").stdout == before + "0\n"

    assert [role(bare_bench, tmp_path) for _ in range(2)] == [2, 0]
    assert json.loads(bare_bench.run(f"cat {CONFIG}").stdout) == SETTINGS | preview["diff"]["after"]
    assert bare_bench.run(f"stat -c %a {CONFIG}").stdout == "600\n"
    assert lines(run(bare_bench, "ls /dev/gpu0")) == ["/dev/gpu0"]


def test_running_containers_are_stopped_only_with_leave(bare_bench):
    bare_bench.run(f"rm {CONFIG}; lab-import-busybox; {BYSTANDER}")
    pid = pid_of_bystander(bare_bench)
    with pytest.raises(LabError, match="that would stop bystander"):
        playbooks.play(bare_bench)
    assert pid_of_bystander(bare_bench) == pid

    playbooks.play(bare_bench, playbooks.SITE, "-e", '{"gpu_sandbox_host_may_stop_containers": true}')
    assert bare_bench.run("docker ps --format '{{.Names}}'").stdout == "trainer\n"


def test_with_live_restore_they_run_on(bare_bench):
    configure(bare_bench, {"live-restore": True})
    bare_bench.run(BYSTANDER)
    pid = pid_of_bystander(bare_bench)
    assert setup(bare_bench)["restarted"]
    assert (pid_of_bystander(bare_bench), bare_bench.run(SPEC_DIRS).stdout) == (pid, "2\n")


def test_a_file_that_does_not_work_is_left_as_it_was(bare_bench):
    configure(bare_bench, SETTINGS)
    for text, code in (
        ('{"debug": true,}', "invalid_config"),
        ('{"no-such-setting": 1}', "install_failed"),
        ('{"cdi-spec-dirs": []}', "cdi_unsupported"),
    ):
        bare_bench.run(f"cat >{CONFIG}", stdin=text)
        assert setup(bare_bench)["code"] == code
        assert bare_bench.run(f"cat {CONFIG}; ls -A /etc/docker").stdout == text + "daemon.json\n"

    configure(bare_bench, SETTINGS)
    assert setup(bare_bench, daemon_config="/etc/docker/unread.json")["code"] == "cdi_unsupported"
    assert bare_bench.run("ls -A /etc/docker").stdout == "daemon.json\n"

    # Stands in for a daemon that a spec file crashes.
    refuse = f"[Service]\nRestart=no\nExecStartPre=/bin/sh -c '! grep -q cdi {CONFIG}'"
    bare_bench.run("systemctl edit --stdin docker.service", stdin=refuse)
    before = bare_bench.run(f"sha256sum {CONFIG}").stdout
    assert setup(bare_bench)["code"] == "install_failed"
    assert bare_bench.run(f"sha256sum {CONFIG}; systemctl is-active docker").stdout == before + "active\n"
