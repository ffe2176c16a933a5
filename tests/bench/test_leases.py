"""The command, on a bench that `site` has set up."""

import json

import pytest

from lab.probes import EPERM, OPENS, open_command, shell, try_open, try_open_as_service
from tests.leases import BOARD, OTHER_BOARD, RUN, configured, failure, lease_of, status, wait_until_free

pytestmark = pytest.mark.usefixtures("no_lease_is_left")


def test_a_lease_closes_the_device_to_everyone_else_until_run_returns(bench):
    with shell(bench, "bob") as bob:
        with shell(bench, "alice", "benchlease run kv260 --purpose bring-up --as nightly --") as lease:
            assert lease.ask(open_command(BOARD)) == OPENS
            assert bob.ask(open_command(BOARD)) == EPERM
            assert try_open(bench, BOARD, "alice") == EPERM
            assert try_open_as_service(bench, BOARD) == EPERM
            assert [try_open(bench, OTHER_BOARD, user) for user in ("bob", "alice")] == [OPENS, OPENS]
            assert try_open_as_service(bench, OTHER_BOARD) == OPENS
            code, message = failure(bench, f"{RUN} true", "bob")
            assert code == 75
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


def test_inside_a_lease_the_other_targets_are_closed_though_free(bench):
    with shell(bench, "alice", RUN) as lease:
        assert [lease.ask(open_command(path)) for path in (BOARD, OTHER_BOARD, "/dev/null")] == [OPENS, EPERM, OPENS]
        assert try_open(bench, OTHER_BOARD, "alice") == OPENS
        assert "in a lease on other targets" in bench.run("benchlease why arty", "alice").stdout


def test_a_lease_inside_a_lease_has_both(bench):
    with shell(bench, "alice", f"{RUN} benchlease run arty --") as both:
        assert [both.ask(open_command(path)) for path in (BOARD, OTHER_BOARD)] == [OPENS, OPENS]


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


def test_the_keeper_ends_a_lease_on_time(bench):
    bench.run("benchlease acquire kv260 --ttl 1s", "alice")
    wait_until_free(bench)


def test_releasing_from_inside_the_lease(bench):
    failure(bench, f"{RUN} sh -c 'benchlease release kv260; sleep 1h'")
    assert try_open(bench, BOARD, "bob") == OPENS


def test_a_device_that_is_open_already_is_not_handed_over(bench):
    with shell(bench, "bob") as rogue:
        pid = rogue.ask(f"exec 3<{BOARD}; echo $$")
        code, message = failure(bench, f"{RUN} echo ran")
        assert code == 75
        assert f"sh (pid {pid}, bob) has {BOARD}" in message
        assert lease_of(bench) is None
    bench.run(f"exec {RUN} true <{BOARD}", "alice")


def test_absent_hardware_is_not_called_guarded(bench):
    bench.run("mv /dev/lab/arty /dev/lab/away")
    said = bench.run("benchlease run arty -- true", "alice").stderr
    bench.run("mv /dev/lab/away /dev/lab/arty")
    assert "/dev/lab/arty isn't there now, so it isn't guarded" in said


def test_errors_have_a_code_a_cause_and_a_hint(bench):
    error = json.loads(bench.run("benchlease acquire kv26 --json", "alice", check=False).stdout)
    assert (error["code"], "kv26" in error["msg"], "kv260" in error["hint"]) == ("unknown_target", True, True)
    assert "lease_confine_users" in failure(bench, f"{RUN} true", "carol")[1]
    assert failure(bench, "benchlease run -- true")[0] == 2


def test_targets_that_share_something_exclude_each_other(bench):
    targets = {"kv260": {"devices": [BOARD], "holds": ["tftp"]}, "arty": {"holds": ["tftp"]}}
    with configured(bench, targets=targets | {"alias": {"devices": ["/dev/full"]}}), shell(bench, "alice", RUN):
        for name in ("arty", "alias"):
            assert f"{name} shares hardware with kv260" in failure(bench, f"benchlease acquire {name}", "bob")[1]


def test_sub_cgroups_are_in_the_lease_or_forbidden(bench):
    own = "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)"
    with shell(bench, "root", RUN) as lease:
        answer = lease.ask(f"mkdir {own}/x 2>&- && echo $$ >{own}/x/cgroup.procs && {open_command(BOARD)} || echo no")
    assert answer == {"full": OPENS, "basic": "no"}[status(bench)["guard"]]


def test_renewal_and_the_benchs_limit(bench):
    def left(words):
        expiry = bench.run(f"benchlease {words} --query lease.expires", "alice").stdout.strip()
        return int(bench.run(f"echo $(( ($(date -d {expiry} +%s) - $(date +%s) + 30) / 60 ))").stdout)

    with configured(bench, max_duration="3h"):
        assert "at most 3h00m" in failure(bench, "benchlease acquire kv260 --ttl 4h")[1]
        assert left("acquire kv260 --ttl 10m --token-file t") == 10
        assert [
            left(f"renew {words}")
            for words in ("kv260 --ttl 2h --force", "--token-file t", "kv260 --ttl 1d --token-file t")
        ] == [
            120,
            120,
            180,
        ]
        assert "not_allowed" in failure(bench, "benchlease renew kv260", "bob")[1]


def test_the_limit_ends_even_a_running_command_and_says_so(bench):
    with configured(bench, max_duration="1s"):
        assert "the lease on kv260 has ended: the bench's limit is 1s" in failure(bench, f"{RUN} sleep 1h")[1]


def test_a_target_that_requires_a_lease_is_closed_without_one(bench):
    with configured(bench, targets={"kv260": {"devices": [BOARD], "require_lease": True}, "arty": {"holds": "x"}}):
        assert try_open(bench, BOARD, "alice") == EPERM
        assert "closed while nobody holds it" in bench.run("benchlease why kv260", "alice").stdout
        assert bench.run(
            f"{RUN} sh; {open_command(BOARD)}", "alice", stdin=open_command(BOARD)
        ).stdout.splitlines() == [OPENS, EPERM]
    assert try_open(bench, BOARD, "alice") == OPENS


def test_an_exempt_service_keeps_its_access_across_its_restarts(bench):
    unit = f"[Service]\nType=forking\nExecStart=/bin/sh -c 'exec 3<{BOARD}; sleep 1h &'"
    bench.run("cat >/etc/systemd/system/monitor.service", stdin=unit)
    has_it = "readlink /proc/$(systemctl show -P MainPID monitor)/fd/3"
    with configured(bench, exempt_units=["monitor"]):
        assert bench.run(f"systemctl start monitor; {has_it}").stdout.strip() == BOARD
        with shell(bench, "alice", RUN):
            assert bench.run(f"systemctl restart monitor; {has_it}").stdout.strip() == BOARD
            assert try_open_as_service(bench, BOARD) == EPERM
    assert "sleep (pid" in failure(bench, f"{RUN} true")[1]
    bench.run("systemctl stop monitor; test ! -e /etc/systemd/system/monitor.service.d")


def test_a_guard_on_part_of_the_bench_says_so(bench):
    with configured(bench, attach_cgroup="user.slice"):
        assert "only processes in the cgroup /user.slice" in bench.run("benchlease acquire kv260", "alice").stderr
        assert (try_open(bench, BOARD, "bob"), try_open_as_service(bench, BOARD)) == (EPERM, OPENS)


def test_evicting_from_a_plain_device_kills_but_only_your_own(bench):
    with shell(bench, "bob") as bobs, shell(bench, "alice") as own:
        for rogue in (bobs, own):
            rogue.ask(f"exec 3<{BOARD}; echo opened")
        openers = json.loads(bench.run("benchlease conflicts --json", "alice").stdout)["conflicts"]
        assert sorted((x["user"], x["target"], x["in_lease"]) for x in openers) == [
            ("alice", "kv260", False),
            ("bob", "kv260", False),
        ]
        assert "an admin to --evict" in failure(bench, "benchlease run kv260 --evict -- true")[1]
        assert bobs.ask("exec 3<&-; echo closed") == "closed"
        done = bench.run("benchlease run kv260 --evict -- sh", "alice", stdin=f"benchlease conflicts <{BOARD}")
        assert ("evicted: sh" in done.stderr, done.stdout.split()[-1]) == (True, "yes")
        assert own.process.wait() != 0


def test_no_lease_is_logged_and_never_passes_anothers(bench):
    bypass = f"BENCHLEASE_NO_LEASE=1 {RUN}"
    with shell(bench, "alice", bypass) as unleased:
        assert (unleased.ask("echo $BENCHLEASE_TARGETS"), lease_of(bench)) == ("kv260", None)
    assert bench.run("benchlease log --limit 1 --query 'log[0].event'").stdout == "bypassed\n"
    bench.run("benchlease acquire kv260", "bob")
    assert failure(bench, f"{bypass} true")[0] == 75
