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
    assert "belongs to alice" in refusal(bench.release, "bob", lease, force=True, is_inside=True)
    bench.release("root", lease)
    assert bench.leases[lease.id].is_over


@pytest.mark.parametrize("user", ["alice", "root"])
@pytest.mark.parametrize("kind", [requests.Release, requests.Renew, requests.Admit, requests.Share])
def test_another_agent_of_the_holders_user_needs_force_and_the_holder_hears_of_it(user, kind):
    bench = FakeBench()
    lease, other = bench.take(user, "kv260", ttl=60), bench.take(user, "arty", ttl=60)

    def control(is_inside=False, **request):
        return holding.take_control(bench, bench.caller(user), lease, kind(**request), is_inside)

    assert [control(token=lease.token), control(is_inside=True), control(token=lease.token, force=True)] == [""] * 3
    assert all("have no token for it" in refusal(control, token=token) for token in ("", other.token))
    assert (bench.leases[lease.id].news, control(force=True)) == ([], "with --force")
    assert bool(bench.leases[lease.id].news) == (kind is not requests.Release)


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
        (lambda bench, x: bench.release("root", x), "was released by root"),
        (lambda bench, x: bench.release("alice", x, force=True), "was released by alice: with --force"),
    ],
    ids=["expired", "preempted", "released by an admin", "released by another agent"],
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
    bench.release("alice", lease, token=lease.token)
    assert taking.lease_to_enter(bench, lease.token, ["arty"], bench.events[-1]) is None
    assert "the token is wrong" in refusal(taking.lease_to_enter, bench, "f" * 32, ["arty"], None)
