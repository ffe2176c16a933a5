"""`before_lease` and `after_lease`, and what else readies a board for its next holder."""

import json
import shlex
from contextlib import contextmanager

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, KEEPER, OTHER_BOARD, RUN, configured, failure, lease_of, status, waiter

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]

LOG = "/tmp/hooks"
GATE = f"echo $BENCHLEASE_HOOK >>{LOG}; until rm /tmp/go 2>&-; do sleep 0.05; done"


@contextmanager
def hooked(bench, arty=None, **kv260):
    targets = {"kv260": {"devices": BOARD, "tags": "pool", **kv260}}
    targets["arty"] = {"devices": OTHER_BOARD, "tags": "pool", **(arty or {})}
    bench.run(f"rm -f /tmp/go {LOG}; install -m 666 /dev/null {LOG}")
    with configured(bench, targets=targets, grace="1s"):
        try:
            yield
        finally:
            bench.run("benchlease resume kv260 arty")


def log(bench):
    return bench.run(f"cat {LOG}").stdout.splitlines()


def drain_of(bench, name="kv260"):
    return next(target["drain"] for target in status(bench)["targets"] if target["name"] == name)["summary"]


def test_root_runs_them_inside_the_lease_and_a_holders_text_is_only_a_value(bench):
    says = '$BENCHLEASE_HOOK $(id -un) $BENCHLEASE_USER $BENCHLEASE_TARGETS $CONSOLE "$BENCHLEASE_PURPOSE" $MINE'
    script = f"echo {says} $({open_command(BOARD)}) $({open_command(OTHER_BOARD)}) >>{LOG}"
    purpose = "$(touch /tmp/owned); `id` '"
    with hooked(bench, before_lease=script, after_lease=["sh", "-c", script], env={"CONSOLE": "/dev/console7"}):
        command = f"benchlease run kv260 --purpose {shlex.quote(purpose)} -- sh -c 'echo $CONSOLE >>{LOG}'"
        bench.run(f"MINE=leak {command}; test ! -e /tmp/owned", "alice")
    rest = f"root alice kv260 /dev/console7 {purpose} {OPENS} {EPERM}"
    assert log(bench) == [f"before_lease {rest}", "/dev/console7", f"after_lease {rest}"]


def test_a_hook_runs_once_through_the_keepers_death_and_holds_up_only_its_own_target(bench):
    with hooked(bench, before_lease=GATE, after_lease=GATE), waiter(bench, "alice", "kv260", "echo ran") as alice:
        assert "once before_lease of kv260 has run" in alice.said
        with waiter(bench, "bob", "kv260") as bob:
            for hooks in (["before_lease"], ["before_lease", "after_lease"]):
                wait_until(lambda hooks=hooks: log(bench) == hooks, "the hook to start")
                bench.run(f"kill -KILL {KEEPER}; benchlease run arty -- true")
                assert (lease_of(bench)["user"], try_open(bench, BOARD, "bob")) == ("alice", EPERM)
                bench.run("touch /tmp/go")
            assert (alice.communicate()[0], alice.returncode) == ("ran\n", 0)
            wait_until(lambda: len(log(bench)) == 3, "the next lease's hook")
            bench.run("kill $(pgrep -u bob -of '^/usr/bin/python3 .*benchlease run')")
            bob.wait()
        wait_until(lambda: lease_of(bench)["state"] == "ending", "the keeper to notice")
        bench.run("touch /tmp/go")
        wait_until(lambda: len(log(bench)) == 4, "the lease that ended during its hook to be cleaned")
        bench.run("touch /tmp/go")
        wait_until(lambda: not lease_of(bench), "the target to be free")
    assert log(bench) == ["before_lease", "after_lease"] * 2


def test_a_hook_that_fails_drains_its_target_and_a_request_by_tag_goes_on(bench):
    with hooked(bench, before_lease="echo trying; printf 'no \\033[2Jpower' >&2; exit 3"):
        code, said = failure(bench, f"{RUN} touch ran; test -e ran")
        assert (code, "exited with status 3: trying | no \\x1b[2Jpower [hook_failed]" in said) == (1, True)
        assert drain_of(bench) == "drained by before_lease: exited with status 3: trying | no \\x1b[2Jpower"
        for words in ("run --tag pool -- printenv BENCHLEASE_TARGETS", "acquire --tag pool --query lease.targets[0]"):
            done = bench.run(f"benchlease resume kv260; benchlease run arty -- true; benchlease {words}")
            assert (done.stdout, "going on to another target" in done.stderr) == ("arty\n", True)


def test_a_hook_that_hangs_or_is_missing_leaves_nothing_stuck(bench):
    hanging = "trap '' TERM; echo flashing; sleep 1h"
    with hooked(bench, after_lease=hanging, hook_timeout="1s", arty={"before_lease": ["/no/such/program"]}):
        bench.run(f"{RUN} true", "alice")
        assert (lease_of(bench), drain_of(bench)) == (None, "drained by after_lease: took longer than 1s: flashing")
        assert "exited with status 127" in failure(bench, "benchlease acquire arty")[1]
        assert bench.run("pgrep -fx 'sleep 1h'", check=False).stdout == ""


def test_no_board_is_switched_under_a_stranger(bench):
    with hooked(bench, before_lease=f"echo on >>{LOG}", after_lease=f"echo off >>{LOG}"), shell(bench, "bob") as bob:
        bob.ask(f"exec 3<{BOARD}; echo")
        assert ("[device_in_use]" in failure(bench, f"{RUN} true")[1], log(bench)) == (True, [])


def test_a_board_may_be_absent_until_its_hook_has_switched_it_on(bench):
    late = "/dev/lab/late"
    switch_on = f"(sleep 0.5; mknod -m 666 {late} c 1 9) &"
    never = {"devices": "/dev/lab/never", "before_lease": "true", "hook_timeout": "1s", "tags": []}
    with hooked(bench, devices=late, before_lease=switch_on, after_lease=f"rm {late}", arty=never):
        with shell(bench, "alice", "benchlease run --tag pool --") as lease:
            assert (lease.ask(open_command(late)), try_open(bench, late, "bob")) == (OPENS, EPERM)
        assert "/dev/lab/never hasn't appeared" in failure(bench, "benchlease acquire arty")[1]


def test_after_lease_runs_when_the_bench_is_back_from_a_reboot(lease_bench):
    with hooked(lease_bench, after_lease="systemctl is-system-running >/srv/after; true"):
        lease_bench.run(f"systemd-run {RUN} sleep 1h; until pgrep -fx 'sleep 1h'; do sleep 0.05; done")
        lease_bench.reboot()
        wait_until(lambda: not lease_of(lease_bench), "the lease to be cleaned")
        assert lease_bench.run("cat /srv/after").stdout.strip() in ("running", "degraded")


def test_a_holder_takes_a_broken_board_out_of_use(bench):
    with hooked(bench):
        bench.run("benchlease acquire kv260 --token-file t", "alice")
        assert "drained kv260" in bench.run("benchlease release --token-file t --broken 'no video'", "alice").stderr
        assert "drained by alice: no video" in failure(bench, f"{RUN} true", "bob")[1]
        assert "nothing was drained" in failure(bench, "benchlease release --token-file t --broken again")[1]
        assert json.loads(bench.run("benchlease log --limit 1 --json").stdout)["log"][0]["event"] == "drained"


def test_a_dead_holders_lock_file_is_out_of_the_next_ones_way(bench):
    lock = "/run/lock/LCK..kv260"
    bench.run(f"{RUN} sh -c 'printf %10d $$ >{lock}'", "alice")
    bench.run(f"{RUN} sh -c 'set -C; echo 1 >{lock}'", "bob")
    assert bench.run(f"cat {lock}; rm {lock}").stdout == "1\n"  # Its process lives.
