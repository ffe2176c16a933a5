"""`run` beside `env`."""

import subprocess

import pytest

from lab.probes import shell
from tests.leases import RUN

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]


@pytest.mark.parametrize(
    "command",
    [
        "cat",
        "sh -c 'exit 7'",
        "sh -c 'kill -TERM $$'",
        "env -u _ -u PATH -u BENCHLEASE_TARGETS -u BENCHLEASE_CDI -u BENCHLEASE_CGROUP_PARENT",
        "grep -E 'Sig(Blk|Ign)' /proc/self/status",
        "ls /proc/self/fd",
        "nonesuch",
        "/etc/passwd",
    ],
)
def test_run_is_as_transparent_as_env(bench, command):
    ours, reference = (
        bench.run(f"env -i PATH=$PATH {way} {command}; echo $?", "alice", stdin="in\n") for way in (RUN, "env")
    )
    assert ours.stdout == reference.stdout


@pytest.mark.parametrize("name", ["TERM", "ALRM", "RTMIN"])
def test_signals_reach_the_command(bench, name):
    with shell(bench, "alice", RUN) as lease:
        runner = lease.ask(f"trap 'exit 42' {name}; echo $PPID; sleep 1h & wait")
        bench.run(f"kill -{name} {runner}", "alice")
        assert lease.process.wait() == 42


def test_ctrl_c_at_a_terminal_reaches_the_command_once(bench):
    counter = (
        "import signal as s; s.pthread_sigmask(0, [2]); print('ready'); s.sigwait([2]); print(s.sigtimedwait([2], 1))"
    )
    command = bench.ssh_command(f'{RUN} python3 -c "{counter}"', "alice", "-tt")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ssh:
        next(line for line in ssh.stdout if b"ready" in line)
        assert ssh.communicate(b"\x03")[0].strip().endswith(b"None")
    assert ssh.returncode == 0


def test_the_shell_has_the_terminal_and_job_control(bench):
    typed = b"sleep 1h &\nkill %1; tty; echo in $BENCHLEASE_TARGETS $-; exit 3\n"
    login = bench.ssh_command("benchlease shell kv260", "alice", "-tt")
    done = subprocess.run(login, input=typed, capture_output=True, check=False)
    assert (b"/dev/pts/" in done.stdout, b"in kv260 him" in done.stdout, done.returncode) == (True, True, 3)
