"""The command, on a bench that `site` has set up."""

import json
import subprocess

import pytest

from lab import playbooks
from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open, try_open_as_service

BOARD, OTHER_BOARD = "/dev/lab/kv260", "/dev/lab/arty"
HELPER = "sudo -n /usr/lib/benchlease/helper"
RUN = "benchlease run kv260 --"
LEFTOVERS = "find /sys/fs/cgroup /run -maxdepth 5 -name 'benchlease-*'"


@pytest.fixture(autouse=True)
def nothing_is_left(bench):
    yield
    bench.run("benchlease release kv260 arty")
    wait_until(lambda: not bench.run(LEFTOVERS, check=False).stdout, "lease cgroups and keepers to go")


def lease_of(bench, name="kv260"):
    targets = json.loads(bench.run("benchlease status --json", "bob").stdout)["targets"]
    return next(target["lease"] for target in targets if target["name"] == name)


def failure(bench, command, user="alice", **options):
    done = bench.run(command, user, check=False, **options)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def wait_until_free(bench):
    wait_until(lambda: try_open(bench, BOARD, "bob") == OPENS, "the board to open again")


def test_a_lease_closes_the_device_to_everyone_else_until_run_returns(bench):
    with shell(bench, "bob") as bob:
        with shell(bench, "alice", "benchlease run kv260 --purpose bring-up --as nightly --") as lease:
            assert lease.ask(open_command(BOARD)) == OPENS
            assert bob.ask(open_command(BOARD)) == EPERM
            assert try_open(bench, BOARD, "alice") == EPERM
            assert try_open_as_service(bench, BOARD) == EPERM
            assert [try_open(bench, OTHER_BOARD, user) for user in ("bob", "alice")] == [OPENS, OPENS]
            assert try_open_as_service(bench, OTHER_BOARD) == OPENS
            status, message = failure(bench, f"{RUN} true", "bob")
            assert status == 75
            assert "kv260 is leased by alice (nightly)" in message
            assert "bring-up" in message
        assert bob.ask(open_command(BOARD)) == OPENS
    assert (try_open(bench, BOARD, "alice"), try_open_as_service(bench, BOARD)) == (OPENS, OPENS)


@pytest.mark.parametrize("run", [RUN, "benchlease run kv260 --purpose help --"])
def test_the_device_is_open_the_moment_that_run_returns(bench, run):
    assert bench.run(f"{run} true; {open_command(BOARD)}", "alice").stdout.strip() == OPENS


def test_containers_are_outside_the_lease_but_still_start(bench):
    container = "docker run --rm -i --network none lab/busybox"
    with shell(bench, "alice", RUN):
        # /dev/full has the board's device number.
        assert bench.run(container, stdin=open_command("/dev/full")).stdout.strip() == EPERM
    assert bench.run(container, stdin=open_command("/dev/full")).stdout.strip() == OPENS


def test_two_holders_are_kept_off_each_others_boards(bench):
    with shell(bench, "alice", RUN) as alice, shell(bench, "bob", "benchlease run ARTY --") as bob:
        assert [alice.ask(open_command(path)) for path in (BOARD, OTHER_BOARD)] == [OPENS, EPERM]
        assert [bob.ask(open_command(path)) for path in (BOARD, OTHER_BOARD)] == [EPERM, OPENS]


def test_a_lease_inside_a_lease_has_both(bench):
    with shell(bench, "alice", f"{RUN} benchlease run arty --") as both:
        assert [both.ask(open_command(path)) for path in (BOARD, OTHER_BOARD)] == [OPENS, OPENS]


def test_several_targets_are_taken_all_or_nothing(bench):
    bench.run("benchlease acquire kv260", "alice")
    assert failure(bench, "benchlease acquire arty kv260", "bob")[0] == 75
    assert lease_of(bench, "arty") is None


def test_of_many_who_ask_at_once_one_wins(bench):
    race = "for _ in $(seq 8); do (benchlease acquire kv260 >/dev/null 2>&1; echo $?) & done; wait"
    assert sorted(bench.run(race, "alice").stdout.split()) == ["0"] + ["75"] * 7


def test_acquire_run_and_release_by_token(bench):
    token = bench.run("benchlease acquire kv260 --ttl 2h", "alice").stdout.strip()
    with_token = f"BENCHLEASE_TOKEN={token} benchlease"
    assert try_open(bench, BOARD, "alice") == EPERM
    for targets in ("", "kv260"):
        with shell(bench, "alice", f"{with_token} run {targets} --") as lease:
            assert lease.ask(open_command(BOARD)) == OPENS
    assert lease_of(bench)["user"] == "alice"

    for command in (f"{with_token} run -- true", f"{with_token} release", "benchlease release kv260"):
        assert "not_allowed" in failure(bench, command, "bob")[1]
    assert token not in bench.run("benchlease status --json; journalctl; ps axww").stdout

    bench.run(f"{with_token} release", "alice")
    assert try_open(bench, BOARD, "bob") == OPENS
    assert "invalid_token" in failure(bench, f"{with_token} run -- true")[1]


def test_a_token_file_is_private_and_a_lease_without_one_is_given_back(bench):
    assert bench.run("benchlease acquire kv260 --token-file t; stat -c %a t", "alice").stdout == "600\n"
    bench.run(r"printf '\357\273\277%s\r\n' $(cat t) >saved; benchlease release --token-file saved", "alice")
    assert "/nowhere/t" in failure(bench, "benchlease acquire kv260 --token-file /nowhere/t")[1]
    assert lease_of(bench) is None


def test_the_keeper_ends_a_lease_on_time_but_not_under_a_running_command(bench):
    with shell(bench, "alice", "BENCHLEASE_TOKEN=$(benchlease acquire kv260 --ttl 8s) benchlease run --") as lease:
        assert lease.ask(f"sleep 8; {open_command(BOARD)}") == OPENS
        assert lease_of(bench)["user"] == "alice"
    bench.run("benchlease acquire kv260 --ttl 1s", "alice")
    wait_until_free(bench)


def test_the_keeper_frees_the_target_of_a_killed_run_and_stops_its_daemon(bench):
    with shell(bench, "alice", RUN) as lease:
        daemon = lease.ask("setsid sleep 1h </dev/null >/dev/null 2>&1 & echo $!")
        wait_until(lambda: failure(bench, "flock -n /run/lock/benchlease/kv260.lock true", "bob")[0] == 1, "the flock")
        bench.run(f"kill -9 {lease.ask('echo $PPID')}", "alice")
        wait_until_free(bench)
    assert bench.run(f"ps -o stat= -p {daemon}", check=False).stdout.strip() in ("", "Zs")


def test_releasing_from_inside_the_lease(bench):
    failure(bench, f"{RUN} sh -c 'benchlease release kv260; sleep 1h'")
    assert try_open(bench, BOARD, "bob") == OPENS


def test_a_deleted_pin_and_a_stopped_keeper_heal_at_the_next_command(bench):
    bench.run("benchlease acquire kv260", "alice")
    keeper = f"benchlease-keeper-{lease_of(bench)['id']}"
    bench.run(f"systemctl stop {keeper}; rm /sys/fs/bpf/benchlease")
    wait_until_free(bench)
    bench.run("benchlease status", "bob")
    assert try_open(bench, BOARD, "bob") == EPERM
    wait_until(lambda: bench.run(f"systemctl is-active {keeper}", check=False).returncode == 0, "a new keeper")


def test_a_device_that_is_open_already_is_not_handed_over(bench):
    with shell(bench, "bob") as rogue:
        pid = rogue.ask(f"exec 3<{BOARD}; echo $$")
        status, message = failure(bench, f"{RUN} echo ran")
        assert status == 75
        assert f"sh (pid {pid}, bob) has {BOARD}" in message
        assert lease_of(bench) is None
    bench.run(f"exec {RUN} true <{BOARD}", "alice")


def test_absent_hardware_is_not_called_guarded(bench):
    bench.run("mv /dev/lab/arty /dev/lab/away")
    said = bench.run("benchlease run arty -- true", "alice").stderr
    bench.run("mv /dev/lab/away /dev/lab/arty")
    assert "/dev/lab/arty isn't there now, so it isn't guarded" in said


def test_targets_that_share_something_exclude_each_other(bench):
    targets = {"kv260": {"devices": [BOARD], "holds": ["tftp"]}, "arty": {"holds": ["tftp"]}}
    targets["alias"] = {"devices": ["/dev/full"]}
    playbooks.task(bench, "lease_confine_setup", {"users": ["alice", "bob"], "targets": targets})
    with shell(bench, "alice", RUN):
        for name in ("arty", "alias"):
            assert f"{name} shares hardware with kv260" in failure(bench, f"benchlease acquire {name}", "bob")[1]
    playbooks.play(bench)


@pytest.mark.parametrize(
    "command",
    [
        "cat",
        "sh -c 'exit 7'",
        "sh -c 'kill -TERM $$'",
        "env -u _",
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


def test_signals_reach_the_command(bench):
    with shell(bench, "alice", RUN) as lease:
        runner = lease.ask("trap 'exit 42' TERM; echo $PPID; sleep 1h & wait")
        bench.run(f"kill {runner}", "alice")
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


def test_errors_have_a_code_a_cause_and_a_hint(bench):
    error = json.loads(bench.run("benchlease acquire kv26 --json", "alice", check=False).stdout)
    assert (error["code"], "kv26" in error["msg"], "kv260" in error["hint"]) == ("unknown_target", True, True)
    assert "lease_confine_users" in failure(bench, f"{RUN} true", "carol")[1]
    assert failure(bench, "benchlease run -- true")[0] == 2


def test_a_purpose_stays_text(bench):
    bench.run(r"""benchlease acquire kv260 --purpose "$(printf '\033[2J\n\377');--" """, "alice")
    shown = bench.run("benchlease status; benchlease run kv260 -- true 2>&1", "bob", check=False).stdout
    assert shown.count(r"\x1b[2J\n?;--") == 2


def test_the_helper_moves_only_its_callers_own_ancestor(bench):
    with shell(bench, "bob") as bob, shell(bench, "alice") as alices_other_login:
        for pid in (1, int(bob.ask("echo $$")), int(alices_other_login.ask("echo $$"))):
            request = json.dumps({"verb": "run", "targets": ["kv260"], "pid": pid})
            assert json.loads(bench.run(HELPER, "alice", stdin=request).stdout)["error"]["code"] == "not_allowed"
    # An ancestor, but root's: the ssh server.
    request = json.dumps({"verb": "run", "targets": ["kv260"], "pid": int(bench.run("cat /run/sshd.pid").stdout)})
    assert json.loads(bench.run(HELPER, "alice", stdin=request).stdout)["error"]["code"] == "not_allowed"
    assert failure(bench, f"{HELPER} reconcile")[0] == 1


@pytest.mark.parametrize(
    "request_text",
    [
        "",
        "[" * 60_000,
        " " * 70_000,
        '{"verb": "acquire", "targets": [], "ttl": 1}',
        '{"verb": "acquire", "targets": ["kv260"], "ttl": 1e99}',
        '{"verb": 1}',
    ],
    ids=["empty", "deep", "long", "no target", "huge ttl", "wrong type"],
)
def test_the_helper_refuses_bad_requests(bench, request_text):
    assert json.loads(bench.run(HELPER, "alice", stdin=request_text).stdout)["error"]["code"] == "invalid_request"
