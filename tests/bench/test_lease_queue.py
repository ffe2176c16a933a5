"""Waiting, tags, and what admins can do."""

import json

import pytest

from lab import playbooks
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, OTHER_BOARD, RUN, configured, failure, lease_of, status, waiter

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]

POOL = {"kv260": {"devices": [BOARD], "tags": "Pool"}, "arty": {"devices": [OTHER_BOARD], "tags": "pool"}}
POOL["unplugged"] = {"devices": ["/dev/none"], "tags": "pool"}


def test_a_waiter_hears_whom_it_waits_for_next_and_is_guarded_from_its_turn_on(bench):
    bench.run("benchlease acquire kv260")
    with waiter(bench, "alice", "kv260", "sh") as alice, waiter(bench, "bob", "kv260") as bob:
        assert bench.run(f"benchlease release kv260 --force; {open_command(BOARD)}").stdout.strip() == EPERM
        assert ("leased by root" in bob.said, "1 ahead in the queue" in bob.said) == (True, True)
        assert "leased by alice" in bob.stderr.readline()
        assert alice.communicate(open_command(BOARD))[0].strip() == OPENS
        assert bob.wait() == 0


def test_a_timeout_names_the_holder_and_leaves_the_queue(bench):
    bench.run("benchlease acquire kv260", "bob")
    code, said = failure(bench, "benchlease acquire kv260 --timeout 1s")
    assert (code, "waited 1s, and kv260 is leased by bob" in said, status(bench)["queue"]) == (75, True, [])


def test_tags_take_any_free_target_that_is_there_and_not_open(bench):
    take = "benchlease acquire --tag POOL --query lease.targets --count"
    with configured(bench, targets=POOL):
        with shell(bench, "bob") as rogue:
            rogue.ask(f"exec 3<{OTHER_BOARD}; echo opened")
            assert json.loads(bench.run(f"{take} 1", "alice").stdout) == ["kv260"]
        assert [failure(bench, f"{take} {count}")[0] for count in (2, 4)] == [75, 1]
        assert lease_of(bench, "arty") is None
        with waiter(bench, "bob", "--tag pool --count 2", "printenv BENCHLEASE_TARGETS") as bob:
            bench.run("benchlease release kv260 --force")
            assert bob.communicate()[0] == "arty kv260\n"


def test_preempt_cuts_the_holder_off_and_says_who_and_why(bench):
    with configured(bench, admins=["bob"]):
        with shell(bench, "alice", RUN) as lease:
            bench.run("benchlease preempt kv260 --reason 'smoke from the board'", "bob")
            assert "the lease on kv260 was preempted by bob: smoke from the board" in lease.process.communicate()[1]
        assert try_open(bench, BOARD, "bob") == OPENS

        bench.run("benchlease acquire kv260 --token-file t", "alice")
        with waiter(bench, "alice", "kv260"):
            bench.run("benchlease acquire kv260 --preempt --purpose demo", "bob")
            assert (lease_of(bench)["user"], len(status(bench)["queue"])) == ("bob", 1)
        assert "preempted by bob: demo" in failure(bench, "benchlease run --token-file t -- true")[1]


def test_a_drain_lets_the_lease_finish_and_holds_the_queue_until_resume(bench):
    bench.run("benchlease acquire kv260 --token-file t", "alice")
    assert "stays leased by alice" in bench.run("benchlease drain kv260 --reason 'new fan'").stderr
    assert failure(bench, "benchlease acquire kv260 --preempt", "root")[0] == 75
    bench.run("benchlease run --token-file t -- true && benchlease release kv260 --force", "alice")
    assert status(bench)["targets"][-1]["state"] == "drained"
    with waiter(bench, "bob", "kv260 arty") as bob:
        assert "kv260 is drained by root: new fan" in bob.said
        bench.run("benchlease run arty -- true", "alice")
        bench.run("benchlease resume kv260")
        assert bob.wait() == 0
    events = json.loads(bench.run("benchlease log kv260 --limit 6 --query 'log[].[event, user]'").stdout)
    assert events == [
        ["drained", None],
        ["released", "alice"],
        ["queued", "bob"],
        ["resumed", None],
        ["leased", "bob"],
        ["finished", "bob"],
    ]


def test_the_modules(bench):
    def lease(*flags, **options):
        return playbooks.task(bench, "lease", options, "-u", "alice", *flags)

    assert (lease("--check", targets=["kv260"])["changed"], lease_of(bench)) == (True, None)
    taken = lease(tag="zynqmp", ttl="10m", label="nightly")
    assert (taken["changed"], taken["mode"], taken["env"]["BENCHLEASE_TARGETS"]) == (True, "kernel", "kv260")
    with shell(bench, "alice", f"BENCHLEASE_TOKEN={taken['token']} benchlease run --") as inside:
        assert (inside.ask(open_command(BOARD)), try_open(bench, BOARD, "bob")) == (OPENS, EPERM)
    assert lease(targets=["kv260"], timeout="1s")["code"] == "timeout"
    renewed = lease(targets=["kv260"], token=taken["token"], ttl="2h")
    assert (renewed["changed"], renewed["lease"]["expires"] > taken["lease"]["expires"]) == (False, True)

    info = playbooks.task(bench, "lease_info", {})
    assert (info["mode"], [entry["label"] for entry in info["leases"]]) == ("kernel", ["nightly"])
    assert taken["token"] not in json.dumps(info) + bench.run("journalctl").stdout
    outsider = playbooks.task(bench, "lease_info", {}, "-u", "carol")
    assert [check["name"] for check in outsider["health"] if check["state"] == "failed"] == ["leases"]

    assert lease(token=taken["token"], state="absent")["changed"]
    bench.run("benchlease acquire kv260", "alice")
    assert not lease(token=taken["token"], targets=["kv260"], state="absent")["changed"]
    assert lease(token=taken["token"])["code"] == "invalid_token"
