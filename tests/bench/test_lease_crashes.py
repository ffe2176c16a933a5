"""A lease ends when its holder does, and damage heals."""

import subprocess
from contextlib import contextmanager

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, shell, try_open
from tests.leases import BOARD, RUN, failure, lease_of, status, wait_until_free, waiter

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]

# It keeps the board open, and ignores all but SIGKILL.
DAEMON = f"setsid sh -c 'trap : HUP TERM; while :; do sleep 1; done' <{BOARD} >/dev/null 2>&1 & echo $!"


@contextmanager
def next_holder(bench, daemon):
    """Waits for the board, and must find the daemon gone. No other command runs, so it is the keeper that notices."""
    with waiter(bench, "bob", "kv260", f"ps -o stat= -p {daemon}") as bob:
        yield
        state, said = bob.communicate()
    assert ("holding kv260" in said, state.strip()[:1] in ("", "Z")) == (True, True), said


def test_kill_9_of_run(bench):
    with shell(bench, "alice", RUN) as lease:
        wait_until(lambda: failure(bench, "flock -n /run/lock/benchlease/kv260.lock true", "bob")[0] == 1, "the flock")
        with next_holder(bench, lease.ask(DAEMON)):
            bench.run(f"kill -9 {lease.ask('echo $PPID')}", "alice")


@pytest.mark.parametrize("terminal", ["-T", "-tt"])
def test_a_closed_ssh_connection(bench, terminal):
    bench.run("cat >job", "alice", stdin=f"{DAEMON}; exec sleep 1h")
    login = bench.ssh_command(f"{RUN} sh job", "alice", terminal)
    with subprocess.Popen(login, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ssh:
        daemon = next(int(line) for line in ssh.stdout if line.strip().isdigit())
        with next_holder(bench, daemon):
            ssh.kill()


def test_kill_9_of_a_run_that_waits(bench):
    bench.run("benchlease acquire kv260", "alice")
    job = "benchlease run kv260 --wait -- touch ran >/dev/null 2>&1 &"
    bench.run(f"{job} until benchlease status | grep -q QUEUE; do :; done; kill -9 $!", "bob")
    wait_until(lambda: not status(bench)["queue"], "it to leave the queue")
    bench.run("benchlease release kv260 --force; test ! -e ~bob/ran")


def test_a_run_under_nohup_outlives_its_login(bench):
    bench.run(f"nohup {RUN} sleep 1h >/dev/null 2>&1 & until benchlease status | grep -q alice; do :; done", "alice")
    assert try_open(bench, BOARD, "bob") == EPERM


def test_a_stopped_ci_service(bench):
    bench.run("rm -f pid; cat >job", "alice", stdin=f"({DAEMON}) >pid; exec sleep 1h")
    bench.run(
        f"systemd-run --unit ci --collect --uid alice --working-directory ~alice -p TimeoutStopSec=1 {RUN} sh job"
    )
    daemon = bench.run("until [ -s pid ]; do sleep 0.1; done; cat pid", "alice").stdout.strip()
    with next_holder(bench, daemon):
        bench.run("systemctl stop ci")


def test_a_stopped_keeper_and_a_deleted_pin_heal_at_the_next_command(bench):
    bench.run("benchlease acquire kv260", "alice")
    bench.run("systemctl stop benchlease")
    assert try_open(bench, BOARD, "bob") == EPERM
    bench.run("rm /sys/fs/bpf/benchlease")
    wait_until_free(bench)
    assert (status(bench)["mode"], try_open(bench, BOARD, "bob")) == ("kernel", EPERM)
    bench.run("systemctl is-active benchlease; rm /sys/fs/bpf/benchlease")
    assert (status(bench)["mode"], try_open(bench, BOARD, "bob")) == ("kernel", EPERM)


def test_a_removed_cgroup_heals_at_the_next_command(bench):
    with shell(bench, "alice", RUN) as lease:
        pid, cgroup = lease.ask("echo $$ /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)").split()
        bench.run(f"echo {pid} >{cgroup}/../cgroup.procs; rmdir {cgroup}")
        assert (lease_of(bench), try_open(bench, BOARD, "bob")) == (None, OPENS)
