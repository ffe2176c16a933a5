"""Making, keeping, replacing and removing a sandbox, also when a step fails."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import playbooks
from lab.host import wait_until
from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import (
    GPU,
    IDLE,
    LIBRARY,
    OUTSIDE_POLICY,
    SUPERVISOR,
    execute,
    image,
    inventory,
    lines,
    run,
    sandbox,
)

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("nothing_is_left")]

FAULTY = {"docker_host": "unix:///run/faulty.sock"}
STATE = "docker inspect -f '{{.Id}} {{.State.Running}}' box"
RUNTIMES = "docker volume ls -q | grep -c benchlease-runtime; true"


@pytest.fixture(scope="module")
def fail_once(bench):
    bench.run("cat >/run/faulty.py", stdin=(Path(__file__).parents[1] / "faulty_daemon.py").read_text())
    bench.run("systemd-run python3 /run/faulty.py; until [ -e /run/faulty.sock ]; do sleep 0.05; done")
    return lambda *requests: bench.run("cat >/run/fault", stdin="\n".join(requests))


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"cdi_devices": ["lab.example/gpu=7"]}, "missing_device", "/etc/cdi"),
        ({"cdi_devices": ["gpu0"]}, "invalid_device_id", "gpu0"),
        ({"command": "nonesuch"}, "command_not_found", "nonesuch"),
        ({"policy": {"baseline": False}}, "command_not_executable", "sh"),
        ({"policy": {"read_only": ["/typo"]}}, "missing_path", "/typo"),
        ({"policy": {"read_write": ["/vendor"]}}, "policy_conflict", LIBRARY),
        ({"user": "nosuch"}, "unknown_user", "nosuch"),
        ({"env": {"PIN": 83}}, "invalid_option", "env.PIN"),
        ({"ulimits": ["nofile:99:9"]}, "docker_error", "limit"),
        ({"spec_dirs": ["/srv"]}, "invalid_option", "/etc/cdi"),
        ({"mounts": [{"type": "bind", "source": "/none", "target": "/x"}]}, "docker_error", "/none"),
        ({"tmpfs": [LIBRARY]}, "policy_conflict", "lab.yaml"),
        ({"tmpfs": ["/run"], "user": "root"}, "policy_conflict", SUPERVISOR),
        ({"image": "lab/none", "pull": "never"}, "missing_image", "lab/none"),
        ({"image": "127.0.0.1:1/none"}, "missing_image", "can't pull"),
        ({"command": "false", "detach": False, "cleanup": True}, "workload_failed", "exited 1"),
        ({"docker_host": "unix:///run/none"}, "docker_unavailable", "/run/none"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_has_its_code_and_leaves_nothing(bench, options, code, cause):
    result = sandbox(bench, **options)
    assert (result["code"], cause in result["msg"], bool(result["hint"])) == (code, True, True), result


@pytest.mark.parametrize("request_line", [r"PUT .*/archive\?path=%2Frun", "POST .*/start", "GET .*verdict"])
def test_a_failed_step_leaves_nothing(bench, fail_once, request_line):
    fail_once(request_line)
    assert "injected" in sandbox(bench, command=IDLE, **FAULTY)["msg"]


def test_a_failed_clean_up_does_not_hide_its_cause(bench, fail_once):
    old = sandbox(bench, command=IDLE)["container"]["Id"]
    fail_once("DELETE .*/containers/")
    result = sandbox(bench, command="nonesuch", **FAULTY)
    assert (result["code"], bench.run(STATE).stdout.split()) == ("command_not_found", [old, "true"]), result
    assert re.fullmatch("can't run nonesuch: .*; the clean-up failed too: .*injected.*", result["msg"])
    bench.run("docker rm -fv box box.benchlease-new")


def test_a_workloads_outcome_stands_though_its_container_cannot_be_removed(bench, fail_once):
    sandbox(bench, state="present", command="sh -c 'echo result; exit 3'")
    fail_once("DELETE .*/containers/")
    result = sandbox(bench, command="sh -c 'echo result; exit 3'", detach=False, cleanup=True, **FAULTY)
    assert (result["code"], result["status"], result["output"]) == ("workload_failed", 3, "result\n"), result
    assert "removing box failed" in str(result["warnings"])
    bench.run("docker rm -fv box")


def test_a_failed_upload_of_the_runtime_leaves_nothing_and_is_not_trusted(bare_bench):
    bare_bench.run("lab-import-busybox; mount -t tmpfs -o size=2m tmpfs /var/lib/docker/volumes")
    assert "no space left" in run(bare_bench, "true")["msg"]
    assert bare_bench.run("docker ps -aq; docker volume ls -q").stdout == ""
    bare_bench.run("mount -o remount,size=100m /var/lib/docker/volumes")
    assert lines(run(bare_bench, "echo ran")) == ["ran"]


def test_the_life_of_a_sandbox(bench):
    options = {"command": IDLE, "env": {"KEY": "hunter2"}, "cdi_devices": [GPU, "lab.example/gpu=1"]}
    options |= {"ulimits": ["nofile:64:128", "core:0"], "tmpfs": ["/a", "/b:size=1m"], "groups": ["5", "6"]}
    first = sandbox(bench, **options)["container"]["Id"]
    reordered = {name: options[name][::-1] for name in ("cdi_devices", "ulimits", "tmpfs", "groups")}
    again = sandbox(bench, **options | reordered)
    assert (again["changed"], again["additional_gids"]) == (False, [44])

    stopped = playbooks.task(bench, "docker_gpu_sandbox", {"name": "box", "state": "stopped"})
    assert (stopped["changed"], stopped["container"]["State"]["Running"]) == (True, False)
    assert not sandbox(bench, **options, state="present")["changed"]
    restarted = sandbox(bench, **options)
    assert (restarted["changed"], restarted["container"]["Id"], restarted["rules"]) == (True, first, again["rules"])

    replaced = sandbox(bench, "--diff", "-vvv", **options | {"env": {"KEY": "hunter3"}, "cdi_devices": [GPU]})
    assert replaced["container"]["Id"] != first
    assert replaced["diff"]["after"]["replaced_because"] == ["cdi_devices", "env.KEY"]
    assert "hunter" not in json.dumps(replaced) + bench.run("journalctl; docker inspect box").stdout
    assert lines(execute(bench, "echo $KEY; ls /dev/gpu0 /dev/gpu1; true")) == ["hunter3", "/dev/gpu0"]
    assert [sandbox(bench, state="absent")["changed"] for _ in range(2)] == [True, False]


def test_check_mode_says_why_and_touches_nothing(bench):
    options = {"image": image(bench, "true"), "command": IDLE}
    sandbox(bench, **options)
    before = inventory(bench) + bench.run(STATE).stdout
    for change, reasons in (
        ({"cdi_devices": []}, ["cdi_devices"]),
        ({"recreate": True, "policy": {"read_only": ["/sys"]}}, ["policy", "recreate"]),
        ({"state": "stopped"}, []),
    ):
        result = sandbox(bench, "--check", **options | change)
        assert (result["changed"], result["replaced_because"]) == (True, reasons)
    assert sandbox(bench, "--check", state="absent")["changed"]
    assert inventory(bench) + bench.run(STATE).stdout == before
    sandbox(bench, state="absent")


def test_a_new_image_under_the_same_tag_is_pulled_and_replaces_the_sandbox(bench):
    name = "127.0.0.1:5000/job"
    registry = "{version: 0.1, storage: {inmemory: {}}, http: {addr: '127.0.0.1:5000'}}"
    bench.run("apt-get update && apt-get install -y docker-registry")
    bench.run("cat >/etc/docker/registry/config.yml; systemctl restart docker-registry", stdin=registry)
    for release, pull, reasons in (("1", "missing", []), ("2", False, None), ("2", True, ["image"])):
        changed = image(bench, f"echo {release} >/etc/release")
        keep = f"docker tag {name} kept || true; docker tag {changed} {name}; docker push {name}"
        bench.run(f"{keep} && docker rmi {name} && (docker tag kept {name} || true)")
        result = sandbox(bench, image=name, pull=pull, command=IDLE)
        assert (result["changed"], result["replaced_because"]) == (reasons is not None, reasons or [])
    assert lines(execute(bench, "cat /etc/release")) == ["2"]
    sandbox(bench, state="absent")


def test_a_replacement_that_fails_leaves_the_old_sandbox_running(bench, fail_once):
    old = sandbox(bench, command=IDLE)["container"]["Id"]
    before = inventory(bench)

    def fails(**change):
        result = sandbox(bench, **{"command": IDLE, "recreate": True} | change)
        assert (bench.run(STATE).stdout.split(), inventory(bench)) == ([old, "true"], before)
        return result["code"]

    assert fails(command="nonesuch") == "command_not_found"
    assert fails(cdi_devices=["lab.example/gpu=7"]) == "missing_device"
    for request_line in (r"PUT .*/archive\?path=%2Frun", r"POST .*/rename\?name=box "):
        fail_once(request_line)
        assert fails(**FAULTY) == "docker_error"
    sandbox(bench, state="absent")


@pytest.mark.parametrize(
    "request_line", ["POST .*/create.name=box", r"PUT .*/archive", "POST .*/start", "POST .*/rename"]
)
@pytest.mark.long
def test_after_a_daemon_restarts_mid_task_the_next_run_converges(bench, fail_once, request_line):
    sandbox(bench, command=IDLE)
    bench.run("touch /run/fault-restarts")
    fail_once(request_line)
    code = sandbox(bench, command=IDLE, env={"NEW": "1"}, **FAULTY).get("code")
    assert code in (None, "docker_unavailable", "docker_error")  # The daemon may answer just before it dies.
    bench.run("! test -e /run/fault-restarts")
    bench.run("while [ $(systemctl is-active docker) != active ]; do sleep 0.1; done")
    assert "code" not in sandbox(bench, command=IDLE, env={"NEW": "1"})
    assert lines(execute(bench, "echo $NEW", open_command(OUTSIDE_POLICY))) == ["1", EACCES]
    sandbox(bench, state="absent")


def test_the_volume_that_docker_rm_leaves_is_cleared(bench):
    before = inventory(bench)
    sandbox(bench, state="present", command=IDLE)
    bench.run("docker rm box")
    assert inventory(bench) != before
    sandbox(bench, state="absent")
    assert inventory(bench) == before


def test_a_scaffold_that_could_not_be_removed_goes_with_the_sandboxs_next_task(bench, fail_once):
    fail_once(*["DELETE .*/containers/[0-9a-f]{64}"] * 9)
    assert "code" not in sandbox(bench, command=IDLE, policy={"accept_read_only": ["/x"]}, **FAULTY)
    fail_once()
    assert bench.run("docker ps -aqf name=scaffold").stdout
    sandbox(bench, state="absent")
    assert not bench.run("docker ps -aqf name=scaffold").stdout


def test_what_a_killed_replacement_left_is_cleared(bench):
    old = sandbox(bench, command=IDLE)["container"]["Id"]
    sandbox(bench, name="box.benchlease-new", command=IDLE)
    assert sandbox(bench, command=IDLE)["changed"]
    assert bench.run("docker ps -aq --no-trunc -f name=box").stdout.split() == [old]
    sandbox(bench, state="absent")


def test_the_daemon_restarts_it_confined(bench):
    script = f"{open_command(OUTSIDE_POLICY)}; {open_command('/dev/gpu0')}; exit 1"
    options = {"command": ["sh", "-c", script], "restart_policy": "on-failure", "read_only": True, "tmpfs": ["/run"]}
    for _ in range(2):
        result = sandbox(bench, **options)
        assert (result["code"], "restart loop" in result["msg"], result["status"]) == ("workload_failed", True, 1)
    wait_until(lambda: len(bench.run("docker logs box").stdout.splitlines()) >= 6, "three starts")
    assert bench.run("docker logs box").stdout.splitlines()[:6] == [EACCES, OPENS] * 3
    sandbox(bench, state="absent")


def test_a_crash_fails_the_task_and_an_older_sandbox_stays(bench):
    crash = {"command": "sh -c 'echo bad flag; exit 3'"}
    for _ in range(2):
        result = sandbox(bench, **crash)
        assert (result["code"], result["status"], result["output"]) == ("workload_failed", 3, "bad flag\n"), result
    assert "code" not in sandbox(bench, command="true")
    old = sandbox(bench, command=IDLE)["container"]["Id"]
    assert (sandbox(bench, **crash)["status"], bench.run(STATE).stdout.split()) == (3, [old, "true"])
    sandbox(bench, state="absent")


def test_tasks_on_one_name_take_turns(bench):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda n: sandbox(bench, command=IDLE, env={"N": str(n)}), range(3)))
        assert [result.get("msg") for result in results] == [None] * 3
        assert len(bench.run("docker ps -aqf name=box").stdout.split()) == 1
        jobs = pool.map(lambda n: run(bench, f"sleep 0.5; echo {n}"), range(2))
        assert list(map(lines, jobs)) == [["0"], ["1"]]


def test_a_lock_holds_for_a_task_that_runs_and_not_for_one_that_is_gone(bench):
    volume = f"benchlease-lock-{hashlib.sha256(b'the sandbox box').hexdigest()[:16]}"
    lock = f"docker volume create {volume} --label benchlease.confine.holder="
    bench.run(f'{lock}"laptop boot pids 7@7 $(date +%s)"')
    refusal = sandbox(bench, state="absent", timeout=1)
    assert (refusal["code"], "on laptop" in refusal["msg"]) == ("busy", True)
    here = "$(uname -n) $(cat /proc/sys/kernel/random/boot_id) $(readlink /proc/self/ns/pid)"
    bench.run(f'docker volume rm {volume}; {lock}"{here} 1@0 $(date +%s)"')
    assert "code" not in sandbox(bench, state="absent")


def test_unused_runtimes_are_pruned_and_others_volumes_are_not(bare_bench):
    bench = bare_bench
    bench.run("lab-import-busybox")
    bench.run("docker volume create benchlease-runtime-0123456789abcdef; docker volume create benchlease-runtime-mine")
    run(bench, "true")
    assert bench.run(f"docker volume rm benchlease-runtime-mine >/dev/null && {RUNTIMES}").stdout == "1\n"
    sandbox(bench, state="absent")
    assert bench.run(RUNTIMES).stdout == "0\n"


def test_a_rerun_returns_only_its_own_output(bench):
    # So many lines that the daemon is still at them when the job has ended.
    outputs = [lines(sandbox(bench, command="seq 5000", detach=False)) for _ in range(3)]
    assert outputs == [list(map(str, range(1, 5001)))] * 3
    sandbox(bench, state="absent")


def test_someone_elses_container_is_never_touched(bench):
    # All that an image could bring along.
    bench.run("docker create --name box -l benchlease.confine.request={} -v /run/benchlease/supervisor lab/busybox")
    assert [sandbox(bench, state=state)["code"] for state in ("started", "absent")] == ["not_a_sandbox"] * 2
    assert execute(bench, "true")["code"] == "not_a_sandbox"
    bench.run("docker rm -v box")


def test_a_sandbox_of_another_supervisor_is_replaced(bench):
    made = sandbox(bench, command=IDLE)["container"]
    summary = json.loads(made["Config"]["Labels"]["benchlease.confine.request"]) | {"supervisor": 1}
    runtime = next(mount["Name"] for mount in made["Mounts"] if "runtime" in mount.get("Name", ""))
    create = f'docker create --name box -l "benchlease.confine.request=$(cat)" -v {runtime}:/r lab/busybox'
    bench.run(f"docker rm -fv box; {create}", stdin=json.dumps(summary))
    assert execute(bench, "true")["code"] == "outdated_sandbox"
    assert sandbox(bench, command=IDLE)["replaced_because"] == ["supervisor"]
    sandbox(bench, state="absent")
