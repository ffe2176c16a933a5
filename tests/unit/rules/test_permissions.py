"""Who may do what, and which lease a token leads to."""

import pytest

from plugins.module_utils._benchlease.protocol import limits, requests
from plugins.module_utils._benchlease.rules import holding, permissions, taking
from tests.rules import TARGETS, FakeBench, refusal


def test_admins_deeds_need_an_admin():
    bench = FakeBench(admins=["%bob"])

    def deeds(user):
        return [
            lambda: bench.ask(user, "kv260", priority=1),
            lambda: bench.ask(user, "kv260", preempt=True),
            lambda: holding.preempt(bench, bench.caller(user), [], ""),
            lambda: holding.drain(bench, bench.caller(user), ["kv260"], ""),
            lambda: holding.resume(bench, bench.caller(user), ["kv260"]),
        ]

    assert all(refusal(deed).startswith("not_allowed: only an admin may") for deed in deeds("alice"))
    for deed in deeds("bob"):
        deed()
    assert bench.take("alice", "arty", priority=-1).user == "alice"


def test_only_listed_users_are_served():
    bench = FakeBench()
    for user in ("root", "alice"):
        permissions.require_user(bench, bench.caller(user))
    assert "carol isn't one of this bench's users" in refusal(permissions.require_user, bench, bench.caller("carol"))


def test_only_its_holder_or_an_admin_releases_a_lease():
    bench = FakeBench()
    lease = bench.take("alice", "kv260")
    assert "belongs to alice" in refusal(holding.release, bench, bench.caller("bob"), [lease])
    holding.release(bench, bench.caller("root"), [lease])
    assert bench.leases[lease.id].is_over


def test_a_target_can_be_for_some_users_only():
    bench = FakeBench(targets=TARGETS | {"arty": TARGETS["arty"] | {"users": ["%bob"]}})
    assert "only for %bob" in refusal(bench.ask, "alice", "arty")
    assert [bench.take(user, tag="pool").targets for user in ("alice", "bob")] == [("kv260",), ("arty",)]


def test_a_turn_is_checked_against_the_configuration_of_its_day():
    bench = FakeBench()
    turn = bench.ask("alice", "arty")
    assert "isn't this process's" in refusal(taking.require_claimable, bench, bench.caller("alice"), bench.leases[turn])
    bench.configure(targets={"arty": TARGETS["arty"] | {"users": ["bob"]}})
    assert "only for bob" in refusal(bench.claim, turn)


def test_commands_and_admissions_are_limited():
    bench = FakeBench()
    lease = bench.take("alice", "kv260", ttl=60)
    for number in range(limits.MAX_RUNS_IN_A_LEASE):
        taking.require_room_for_a_run(bench, bench.leases[lease.id])
        bench.start_command(lease)
        holding.admit(bench, lease, bench.leases[lease.id].admitted, f"/{number}", "a container")
    assert refusal(taking.require_room_for_a_run, bench, bench.leases[lease.id]).startswith("busy: 64 commands")
    assert "admitted 64" in refusal(holding.admit, bench, bench.take("alice", "arty"), {}, "/more", "a container")


def test_no_lease_never_passes_anothers():
    bench, wish = FakeBench(), requests.Bypass(targets=["kv260"])
    bench.take("bob", "kv260")
    assert taking.bypass(bench, bench.caller("bob"), wish) == ["kv260"]
    assert refusal(taking.bypass, bench, bench.caller("alice"), wish).startswith("busy: kv260 is held by bob")


@pytest.mark.parametrize(
    ("end", "told"),
    [
        (lambda bench, _: bench.wait(60), "has ended: its time was up"),
        (lambda bench, x: holding.preempt(bench, bench.caller("root"), [x], "demo"), "was preempted by root: demo"),
        (lambda bench, x: holding.release(bench, bench.caller("root"), [x]), "was released by root"),
    ],
    ids=["expired", "preempted", "released by an admin"],
)
def test_a_lease_that_was_lost_is_not_quietly_taken_again(end, told):
    bench = FakeBench()
    end(bench, lease := bench.take("alice", "kv260", ttl=60))
    for targets in (["KV260"], ["kv260", "arty"], []):
        said = refusal(taking.lease_to_enter, bench, lease.token, targets, bench.events[-1])
        assert said.startswith(f"invalid_token: the lease on kv260 {told}")
    assert taking.lease_to_enter(bench, lease.token, ["arty"], bench.events[-1]) is None


def test_a_token_of_other_targets_or_one_that_was_given_back_is_no_error_and_a_wrong_one_is():
    bench = FakeBench()
    lease = bench.take("alice", "arty", ttl=60)
    assert [taking.lease_to_enter(bench, lease.token, [name], None) for name in ("ARTY", "kv260")] == [lease, None]
    holding.release(bench, bench.caller("alice"), [lease])
    assert taking.lease_to_enter(bench, lease.token, ["arty"], bench.events[-1]) is None
    assert "the token is wrong" in refusal(taking.lease_to_enter, bench, "f" * 32, ["arty"], None)
