"""`benchlease sandbox run`, `ls`, `logs` and `rm`, and waiting for a sandbox's lease."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.host import wait_until
from lab.probes import EACCES, EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, RUN, failure, lease_of, status
from tests.sandboxes import GPU, OUTSIDE_POLICY, lines, run

pytestmark = pytest.mark.usefixtures("nothing_is_left", "alice_has_docker")

SANDBOX = "benchlease sandbox"


@pytest.fixture(scope="module")
def alice_has_docker(bench):
    bench.run("usermod -aG docker alice")


def command(words, *script):
    return f"{SANDBOX} run {words} lab/busybox -- sh -c {shlex.quote('\n'.join(script))}"


def test_it_passes_on_streams_options_and_status(bench):
    bench.run("mkdir -p job; echo mounted >job/f", "alice")
    script = ["cat /dev/stdin f; echo $A; id -u; echo said >&2", *map(open_command, ("/dev/gpu0", OUTSIDE_POLICY))]
    line = command(f"--rm -i --device {GPU} -v ./job:/job:ro -w /job -e A=1 -u 7", *script, "exit 9")
    done = bench.run(line, "alice", stdin="typed\n", check=False)
    assert done.stdout.splitlines() == ["typed", "mounted", "1", "7", OPENS, EACCES]
    assert (done.stderr.splitlines()[0], done.returncode) == ("said", 9)


def test_it_passes_on_the_terminal_and_ctrl_c(bench):
    login = bench.ssh_command(command("", "tty; exec sleep 1h"), "alice", "-tt")
    with subprocess.Popen(login, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout.readline().strip() == b"/dev/pts/0"
        process.stdin.write(b"\x03")
        assert process.wait() == 130


def test_a_signal_reaches_the_workload(bench):
    job = command("", "trap 'exit 5' TERM; echo up; sleep 1h & wait")
    assert bench.run(f"mkfifo up; {job} >up & read <up; kill $!; wait $!", "alice", check=False).returncode == 5


@pytest.mark.parametrize(
    ("words", "user", "said", "code"),
    [
        (
            f"lab/busybox -- sh -c 'cat {OUTSIDE_POLICY}'",
            "alice",
            "Add `--allow-read /sys/devices/virtual/net/lo/address`",
            1,
        ),
        ("lab/busybox -- nonesuch", "alice", "[command_not_found]", 127),
        ("--device lab.example/gpu=7 lab/busybox", "alice", "[missing_device]", 125),
        ("-d lab/busybox -- sh -c 'echo bad flag; exit 3'", "alice", "bad flag", 1),
        ("--name trainer lab/busybox", "alice", "[name_in_use]", 1),
        ("127.0.0.1:1/none", "alice", "pulling 127.0.0.1:1/none", 1),
        ("lab/busybox true", "alice", "A command comes after --", 2),
        ("lab/busybox", "bob", "[docker_unavailable]", 1),
    ],
    ids=range(8),
)
def test_a_failure_is_explained(bench, words, user, said, code):
    status, stderr = failure(bench, f"{SANDBOX} run {words}", user)
    assert (status, said in stderr) == (code, True), stderr


def test_a_detached_one_is_listed_has_a_log_and_is_removed_with_its_lease(bench):
    assert bench.run(command("-d --name job --lease kv260", open_command(BOARD), "sleep 1h"), "alice").stdout == "job\n"
    assert (bench.run(f"{SANDBOX} logs job", "alice").stdout, try_open(bench, BOARD, "bob")) == (f"{OPENS}\n", EPERM)
    job, trainer = json.loads(bench.run(f"{SANDBOX} ls --json", "alice").stdout)["sandboxes"]
    assert (job["targets"], job["image"], trainer["devices"]) == (["kv260"], "lab/busybox", [GPU])
    assert bench.run(f"{SANDBOX} ls", "alice").stdout.splitlines()[1].split()[:2] == ["job", "running"]
    bench.run(f"{SANDBOX} rm job", "alice")
    assert try_open(bench, BOARD, "bob") == OPENS


def test_the_command_and_a_task_wait_for_their_lease(bench):
    with ThreadPoolExecutor() as pool:
        with shell(bench, "bob", RUN):
            assert failure(bench, command("--tag zynqmp", "true"))[0] == 75
            assert run(bench, "true", lease={"tag": "zynqmp", "timeout": "1s"})["code"] == "timeout"
            cancelled = f"{command('--lease kv260 --wait', 'true')} 2>said & until test -s said; do sleep 0.05; done"
            assert failure(bench, f"{cancelled}; kill $!; wait $!")[0] == 130
            ours = pool.submit(bench.run, command("--tag zynqmp --wait", open_command(BOARD)), "alice")
            task = pool.submit(run, bench, open_command(BOARD), lease={"targets": ["kv260"], "wait": True})
            wait_until(lambda: len(status(bench)["queue"]) == 2, "both to queue")
        assert (ours.result().stdout, lines(task.result())) == (f"{OPENS}\n", [OPENS])
    assert ("waiting: kv260 is leased by bob" in ours.result().stderr, lease_of(bench)) == (True, None)


def test_inside_a_lease_it_is_part_of_that_lease(bench):
    inner = command("--device $BENCHLEASE_CDI", open_command(BOARD))
    assert bench.run(f"{RUN} sh -c {shlex.quote(inner)}", "alice").stdout == f"{OPENS}\n"
    for wish in ("--lease kv260", "--tag zynqmp"):
        assert failure(bench, f"{RUN} {command(f'{wish} --wait', 'true')}")[0] == 75, "it would wait for itself"
