"""`benchlease sandbox exec` and `why`, and the module `docker_gpu_sandbox_exec`."""

import json
import re
import shlex
import subprocess

import pytest

from lab import playbooks
from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import IDLE, LIBRARY, OUTSIDE_POLICY, SUPERVISOR, add_spec, execute, image, lines, sandbox

STATE = "id; pwd; env | grep -v ^SHLVL | sort; grep -E '^(Cap|NoNew|Seccomp:)' /proc/self/status; ls /proc/self/fd"
PROBE = "\n".join([STATE, *map(open_command, ("/dev/gpu0", LIBRARY, OUTSIDE_POLICY, f"{SUPERVISOR}/verdict.json"))])


@pytest.fixture(scope="module")
def workload(bench):
    """What the workload of the running sandbox `box` printed for PROBE."""
    script = "mkdir -m 1777 /tmp; mkdir /app /data; ln -s /data /etc/link; : >/etc/shadow; chmod 600 /etc/shadow"
    devices = ["lab.example/gpu=0", *add_spec(bench, env=["FROM_SPEC=1"])]
    options = {"image": image(bench, script, "WORKDIR /app", "ENV FROM_IMAGE=1"), "env": {"FROM_TASK": "é"}}
    sandbox(bench, command=["sh", "-c", f"{PROBE}; echo end >&2; {IDLE[2]}"], cdi_devices=devices, **options)
    # A change of the specs must not reach a running sandbox.
    bench.run("rm /run/cdi/more.json; until docker logs box 2>&1 | grep -qx end; do sleep 0.05; done")
    printed = bench.run("docker logs box").stdout
    assert printed.splitlines()[-4:] == [OPENS, OPENS, EACCES, EACCES]
    assert {"FROM_SPEC=1", "FROM_IMAGE=1", "FROM_TASK=é"} <= set(printed.splitlines())
    return printed


def command(bench, words, **settings):
    return bench.run(f"benchlease sandbox {words}", check=False, **settings)


def test_a_command_is_confined_as_the_workload_is(bench, workload):
    assert command(bench, f"exec box -- sh -c {shlex.quote(PROBE)}").stdout == workload
    assert lines(execute(bench, PROBE)) == workload.splitlines()
    assert bench.run("docker exec -i box sh", stdin=open_command(OUTSIDE_POLICY)).stdout == f"{OPENS}\n"


def test_the_command_passes_on_stdin_variables_and_status(bench, workload):
    script = "cat /dev/stdin; echo $A $HOME; pwd; echo said >&2; exit 9"
    done = command(bench, f"exec box -e A='1 2' --env HOME -w /tmp -- sh -c '{script}'", stdin="typed\n")
    assert (done.stdout, done.stderr, done.returncode) == ("typed\n1 2 /root\n/tmp\n", "said\n", 9)


def test_the_command_passes_on_the_terminal(bench, workload):
    login = bench.ssh_command("TERM=vt220 benchlease sandbox exec box -- sh -c 'echo $TERM >$(tty)'", "root", "-tt")
    with subprocess.Popen(login, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read().split() == [b"vt220"]


@pytest.mark.parametrize(
    ("words", "user", "code", "status"),
    [
        ("exec box {} -- nonesuch", "root", "command_not_found", 127),
        ("exec box {} -w /none -- true", "root", "missing_path", 125),
        ("exec box {}", "root", "usage", 2),
        ("exec none {} -- true", "root", "missing_sandbox", 1),
        ("exec box {} -- true", "alice", "docker_error", 1),
        ("why none / {}", "root", "missing_sandbox", 1),
    ],
)
def test_the_commands_errors(bench, workload, words, user, code, status):
    done = command(bench, words.format(""), user=user)
    assert (f"[{code}]" in done.stderr, done.returncode) == (True, status)
    assert json.loads(command(bench, words.format("--json"), user=user).stdout)["code"] == code


def test_the_module_passes_on_stdin_variables_and_status(bench, workload):
    script = "wc -c </dev/stdin; echo $SECRET | wc -c; pwd; echo said >&2; exit 9"
    result = execute(bench, script, stdin="x" * 100_000, env={"SECRET": "hunter2"}, chdir="/tmp")
    assert (result["stdout"], result["stderr"], result["rc"]) == ("100001\n8\n/tmp", "said", 9)
    assert result["code"] == "workload_failed"
    traces = f"journalctl; docker events --since 1h --until 0s; docker exec box ls {SUPERVISOR}"
    assert not re.search("hunter2|stdin-", bench.run(traces).stdout)


def test_the_module_tells_a_refusal_from_a_failure_and_bounds_the_output(bench, workload):
    missing = playbooks.task(bench, "docker_gpu_sandbox_exec", {"container": "box", "command": "nonesuch -x"})
    assert missing["code"] == "command_not_found"
    flood = execute(bench, "yes | head -c 3000000; echo last")
    assert (len(flood["stdout"]), flood["stdout"][-4:], flood["truncated"]) == ((1 << 20) - 1, "last", True)


@pytest.mark.parametrize(
    ("path", "said", "status"),
    [
        ("/dev/gpu0", "may be read and written by the rule on /dev/gpu0 (cdi:/etc/cdi/lab.yaml)", 0),
        (
            "file",
            "/app/file may be read and written by the rule on /app (image)\nbut uid 65534 can't reach it: No such",
            0,
        ),
        ("/etc/shadow", "but its mode 0600 and owner 0:0 don't let uid 65534 read or write it", 0),
        ("/etc/link", "no rule allows /etc/link, which leads to /data;", 1),
        (OUTSIDE_POLICY, "no rule allows", 1),
        ("/\x1b[2J", "no rule allows /\\x1b[2J", 1),
    ],
)
def test_why(bench, workload, path, said, status):
    done = command(bench, f"why box {shlex.quote(path)}")
    assert (said in done.stdout, done.returncode) == (True, status), done


def test_a_name_is_never_the_start_of_an_id(bench, workload):
    start = bench.run("docker inspect -f '{{.Id}}' box").stdout[:6]
    for words in (f"exec {start} -- true", f"why {start} /", f"logs {start}", f"rm {start}"):
        assert "[missing_sandbox]" in command(bench, words).stderr


def test_why_says_so_where_it_has_no_audit_log(bench, workload):
    assert "[no_audit_log]" in command(bench, "why box").stderr


def test_a_stopped_sandbox_has_answers_but_runs_nothing(bench, workload):
    bench.run("docker stop box")
    try:
        answer = json.loads(command(bench, f"why box {LIBRARY} --json").stdout)
        assert answer["rules"] == [{"path": LIBRARY, "access": "ro", "origin": "cdi:/etc/cdi/lab.yaml"}]
        assert "[sandbox_stopped]" in command(bench, "exec box -- true").stderr
    finally:
        add_spec(bench, env=["FROM_SPEC=1"])
    assert bench.run("docker start box >/dev/null; benchlease sandbox exec box -- id -u").stdout == "65534\n"
