"""A lease's end: SIGTERM, the grace, and what its holder is told."""

import json
import os
import pty
import shlex
import subprocess
from contextlib import contextmanager

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, try_open
from tests.leases import BOARD, KEEPER, OTHER_BOARD, RUN, configured, failure, lease_of, waiter

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]

# It needs the board to save its work, as a flash write does.
SAVER = f"trap 'sleep 0.3; {{ : <{BOARD}; }} && echo saved >>work; exit 3' TERM; echo running; sleep 1h & wait"
IGNORER = "trap '' TERM HUP; echo running; sleep 1h"


@contextmanager
def running(bench, script, words="kv260"):
    login = bench.ssh_command(f"rm -f work; benchlease run {words} -- sh -c {shlex.quote(script)}", "alice")
    pipe = subprocess.PIPE
    with subprocess.Popen(login, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            assert process.stdout.readline() == "running\n"
            yield process
        finally:
            process.kill()


def hears(process, text):
    """Reads its stderr up to a line with the text."""
    return any(text in line for line in process.stderr)


def work(bench):
    return bench.run("cat work", "alice", check=False).stdout


@pytest.mark.parametrize(
    ("user", "command", "told"),
    [
        ("root", "preempt kv260 --reason demo", "was preempted by root: demo"),
        ("root", "run kv260 --preempt -- true", "was preempted by root"),
        ("root", "release kv260", "was released by root"),
        ("alice", "release kv260 --force", "was released by alice: with --force"),
    ],
)
def test_a_command_that_traps_sigterm_saves_its_work(bench, user, command, told):
    with running(bench, SAVER) as holder:
        bench.run(f"benchlease {command}", user)
        assert (work(bench), holder.wait(), holder.stderr.read().count(told)) == ("saved\n", 3, 1)


def test_at_an_expiry_it_knows_the_deadline_is_warned_and_saves_its_work(bench):
    with configured(bench, max_duration="4s"), running(bench, SAVER) as holder:
        assert hears(holder, "at the latest: the bench's limit is 4s")
        assert hears(holder, "the lease on kv260 ends in ")
        assert hears(holder, "has ended: the bench's limit is 4s")
        assert (holder.wait(), work(bench)) == (3, "saved\n")


def test_one_that_ignores_sigterm_is_gone_after_the_grace(bench):
    with configured(bench, grace="1s"), running(bench, IGNORER) as holder:
        bench.run("benchlease preempt kv260")
        assert (try_open(bench, BOARD, "bob"), holder.wait() != 0) == (OPENS, True)


def test_in_the_grace_its_target_stays_guarded_and_no_other_waits_until_preempt_now(bench):
    counter = "trap 'echo term >>work' TERM; echo running; while :; do sleep 0.1; done"
    with (
        configured(bench, grace="1h"),
        running(bench, counter) as holder,
        waiter(bench, "root", "kv260 --preempt") as admin,
    ):
        assert hears(holder, "your command gets SIGTERM, and has 1h00m to stop")
        wait_until(lambda: work(bench), "SIGTERM")
        other = bench.run(f"benchlease run arty -- sh -c {shlex.quote(open_command(OTHER_BOARD))}", "bob")
        assert other.stdout.strip() == OPENS
        bench.run(f"kill -KILL {KEEPER}")
        lease = lease_of(bench)
        assert (lease["state"], "at most" in lease["summary"], lease["user"]) == ("ending", True, "alice")
        assert try_open(bench, BOARD, "bob") == EPERM
        bench.run("benchlease preempt kv260 --now")
        assert (admin.wait(), holder.wait() != 0, work(bench)) == (0, True, "term\n")


def test_a_lease_with_nothing_left_in_it_ends_at_once_and_background_jobs_are_named(bench):
    with configured(bench, grace="1h"):
        script = "sleep 1h & until grep -qx sleep /proc/$!/comm; do :; done; kill -STOP $!"
        said = bench.run(f"{RUN} sh -c {shlex.quote(script)}", "alice").stderr
        assert "stopped what was left in the background: sleep (pid " in said
        assert (lease_of(bench), "stopped" in bench.run(f"{RUN} true", "alice").stderr) == (None, False)


def test_a_job_that_ends_at_once_is_named_every_time(bench):
    said = bench.run(f"for _ in $(seq 15); do {RUN} sh -c 'sleep 1h &'; done", "alice").stderr
    assert said.count("stopped what was left in the background") == 15


def test_a_signal_ends_the_wait_for_a_stubborn_job_with_the_commands_status(bench):
    with (
        configured(bench, grace="1h"),
        running(bench, "trap '' TERM; sleep 1h >&- 2>&- & echo running; echo $PPID; exit 7") as holder,
    ):
        assert hears(holder, "left to stop")
        bench.run(f"kill {holder.stdout.readline()}")
        assert (holder.wait(), try_open(bench, BOARD, "bob")) == (7, EPERM)
        bench.run("benchlease preempt kv260 --now")


def test_a_shell_is_hung_up_on_only_after_its_job_has_saved_its_work(bench):
    ours, theirs = pty.openpty()
    ssh, *rest = bench.ssh_command("rm -f work; SHELL=/bin/bash benchlease shell kv260", "alice")
    with configured(bench, grace="1h"), subprocess.Popen([ssh, "-tt", *rest], stdin=theirs, stdout=theirs) as login:
        os.write(ours, f"sh -c {shlex.quote(SAVER.replace('echo running', ': >work'))}\n".encode())
        bench.run("timeout 60 sh -c 'until benchlease conflicts >&- && pgrep -xu alice sleep; do sleep 0.05; done'")
        bench.run("benchlease preempt kv260")
        login.wait()
        assert (work(bench), b"was preempted by root" in os.read(ours, 1 << 16)) == ("saved\n", True)
    os.close(ours)
    os.close(theirs)


def test_a_running_command_is_told_who_waits_also_after_a_restart_of_the_keeper(bench):
    with running(bench, "echo running; read line") as holder:
        bench.run("systemctl restart benchlease")
        with waiter(bench, "bob", "kv260 --purpose demo") as bob:
            assert hears(holder, "someone waits for kv260: bob, asked ")
            holder.communicate("\n")
            assert bob.wait() == 0


def test_a_step_that_outlasts_the_ttl_leaves_the_lease_to_the_next(bench):
    steps = "run -- sh -c 'benchlease renew --ttl 2s && sleep 2.5' && benchlease run -- true && benchlease release"
    said = bench.run(
        f"export BENCHLEASE_TOKEN=$(benchlease acquire kv260 --ttl 1h); benchlease {steps}", "alice"
    ).stderr
    assert ("the lease ends in 1h00m" in said, "that shortens the lease" in said) == (True, True)
    assert json.loads(bench.run("benchlease log --limit 1 --json").stdout)["log"][0]["event"] == "released"


def test_a_second_release_succeeds_and_leaves_the_next_holder_alone(bench):
    bench.run("benchlease acquire kv260 --token-file t && benchlease release --token-file t", "alice")
    bench.run("benchlease acquire kv260", "alice")
    for words in ("", "kv260"):
        code, said = failure(bench, f"benchlease release {words} --token-file t")
        assert (code, "nothing to release: the lease on kv260 was released by alice" in said) == (0, True)
    assert lease_of(bench)["state"] == "held"
    bench.run("benchlease run --join -- sh -c 'trap : TERM; benchlease release kv260 --token-file t; true'", "alice")
    assert lease_of(bench) is None
