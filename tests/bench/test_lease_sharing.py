"""Whose lease it is, working together in one, and waiting for strangers."""

import json

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, OTHER_BOARD, RUN, configured, failure, lease_of, status, waiter

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]

JOIN = "benchlease run --join kv260 --"


def events(bench, count):
    log = json.loads(bench.run(f"benchlease log --limit {count} --json").stdout)["log"]
    return [(entry["event"], entry["by"], entry["detail"]) for entry in log]


def test_another_agent_of_the_same_user_needs_force_and_the_holder_is_told(bench):
    bench.run("benchlease acquire kv260 --token-file t", "alice")
    for verb in ("release kv260", "renew kv260", "admit kv260 --login", "share bob --target kv260"):
        code, said = failure(bench, f"benchlease {verb}")
        assert (code, "have no token for it" in said, "add --force" in said) == (1, True, True)
    bench.run("benchlease renew kv260 --token-file t && benchlease renew kv260 --force", "alice")
    assert events(bench, 2) == [("renewed", "alice", ""), ("renewed", "alice", "with --force")]
    told = [bench.run("benchlease run --token-file t -- true", "alice").stderr for _ in range(2)]
    assert ["alice has used `renew --force`" in said for said in told] == [True, False]


def test_inside_a_lease_no_token_is_needed_and_waiting_for_it_is_refused(bench):
    with shell(bench, "alice", RUN) as inside:
        assert "shell --join kv260" in inside.ask("benchlease run kv260 --wait -- true 2>&1 | tail -1")
        assert "shell --join kv260" in failure(bench, f"{RUN} true")[1]
        with waiter(bench, "alice", "kv260") as own:
            assert "shell --join kv260" in own.said
    bench.run(f"{RUN} sh -c 'trap \"\" TERM; benchlease release'", "alice")
    assert ("released", "alice", "") in events(bench, 2)


def test_a_second_terminal_joins_and_ends_with_the_lease(bench):
    with shell(bench, "alice", RUN) as first:
        assert bench.run(f"{JOIN} true", "alice").returncode == 0
        with shell(bench, "alice", "benchlease run --join --") as second:
            assert (second.ask(open_command(BOARD)), try_open(bench, BOARD, "alice")) == (OPENS, EPERM)
            assert (second.ask("echo $BENCHLEASE_TARGETS"), lease_of(bench)["joined"]) == ("kv260", ["alice"])
            assert any("alice has joined" in line for line in first.process.stderr)
            first.process.communicate("exit")
            second.process.wait()
            assert "the lease on kv260 has ended" in second.process.stderr.read()


def test_a_colleague_joins_between_share_and_unshare(bench):
    with shell(bench, "alice", RUN) as alice:
        assert "benchlease share bob" in failure(bench, f"{JOIN} true", "bob")[1]
        assert "isn't one of this bench's users" in alice.ask("benchlease share carol 2>&1 | head -1")
        assert "no user named bpb" in alice.ask("benchlease share bpb 2>&1 | head -1")
        assert "kv260 is shared with bob" in alice.ask("benchlease share bob 2>&1")
        with shell(bench, "bob", JOIN) as bob:
            assert (bob.ask(open_command(BOARD)), try_open(bench, BOARD, "bob")) == (OPENS, EPERM)
            assert "shared with bob, joined by bob" in bench.run("benchlease status").stdout
            assert "BENCHLEASE_TARGETS=kv260" in bench.run("benchlease env --join kv260", "bob").stdout
            assert "belongs to alice" in bob.ask("benchlease release --force 2>&1 | head -1")
            assert "shared with nobody" in alice.ask("benchlease unshare bob 2>&1")
            assert bob.process.wait() != 0
        assert (alice.ask(open_command(BOARD)), failure(bench, f"{JOIN} true", "bob")[0]) == (OPENS, 1)
        assert events(bench, 3) == [
            ("shared", "alice", "with bob"),
            ("joined", "bob", ""),
            ("unshared", "alice", "with bob"),
        ]


def test_waiters_keep_their_places_behind_a_stranger_and_go_on_when_it_closes(bench):
    with shell(bench, "carol") as stranger:
        stranger.ask(f"exec 3<{BOARD}; echo")
        with waiter(bench, "alice", "kv260", "sh") as alice, waiter(bench, "bob", "kv260") as bob:
            assert all("carol) has /dev/lab/kv260 open" in one.said for one in (alice, bob))
            bench.run("systemctl restart benchlease")
            wait_until(lambda: [x["user"] for x in status(bench)["queue"]] == ["alice", "bob"], "both to wait again")
            assert "[device_in_use]" in failure(bench, f"{RUN} true")[1]
            stranger.ask("exec 3<&-; echo")
            assert alice.communicate(open_command(BOARD))[0].strip() == OPENS
            assert bob.wait() == 0
    assert [by for event, by, _ in events(bench, 4) if event == "leased"] == ["alice", "bob"]


@pytest.mark.parametrize("words", ["acquire kv260 --wait", "run kv260 --wait -- true"])
def test_a_waiter_is_no_stranger_to_itself(bench, words):
    assert "holding kv260" in bench.run(f"exec benchlease {words} <{BOARD}", "alice").stderr


def test_a_system_service_in_the_way_is_named_with_its_unit_and_the_cure(bench):
    bench.run(f"systemd-run --unit modems -p Type=exec -p StandardInput=file:{BOARD} sleep 1h")
    try:
        said = failure(bench, f"{RUN} true")[1]
        assert ("root, modems.service) has" in said, "require_lease: true" in said) == (True, True)
        assert bench.run("benchlease conflicts --query 'conflicts[0].unit'").stdout == "modems.service\n"
    finally:
        bench.run("systemctl stop modems")


def test_a_tag_waits_for_a_board_to_be_plugged_in_and_boards_take_turns(bench):
    late = "/dev/lab/late"
    pool = {"kv260": {"devices": BOARD, "tags": "pool"}, "late": {"devices": late, "tags": ["pool", "hdmi"]}}
    name = "printenv BENCHLEASE_TARGETS"
    with configured(bench, targets=pool), waiter(bench, "alice", "--tag pool --tag hdmi", name) as alice:
        assert "late is unplugged" in alice.said
        bench.run(f"cp -a {OTHER_BOARD} {late}")
        assert alice.communicate()[0] == "late\n"
        taken = bench.run(f"for n in 1 2 3; do benchlease run --tag pool -- {name}; done; rm {late}").stdout
    assert taken.split() == ["kv260", "late", "kv260"]


def test_a_target_that_shares_a_cable_is_locked_too(bench):
    is_free = "flock -n /run/lock/benchlease/alias.lock true"
    with configured(bench, targets={"kv260": {"devices": BOARD}, "alias": {"devices": BOARD}}):
        assert [failure(bench, command, "bob")[0] for command in (f"{RUN} {is_free}", is_free)] == [1, 0]
