"""Who gets what next."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils._benchlease.protocol import limits
from plugins.module_utils._benchlease.rules import holding, queue, taking
from plugins.module_utils._benchlease.rules.bench import Strangers
from plugins.module_utils._benchlease.rules.lease import State
from plugins.module_utils._benchlease.rules.permissions import Caller
from tests import model
from tests.rules import TARGETS, FakeBench, refusal


def release(bench, name):
    for lease in bench.holders_of([name]):
        bench.release("root", lease, force=True)
    bench.settle()


def minicom(process="7@1", **more):
    return Strangers("minicom (pid 7, bob) has it open", frozenset([process]), frozenset([1001]), **more)


def test_the_queue_goes_by_priority_and_then_by_age():
    bench = FakeBench()
    bench.take("root", "kv260", purpose="bring-up")
    asked = [("alice", -1, "late"), ("bob", 0, "second"), ("alice", 0, "third"), ("root", 5, "first")]
    numbers = [bench.ask(user, "kv260", priority=n, label=label, wait=True) for user, n, label in asked]
    assert bench.obstacle_of(numbers[2]).endswith("until its command ends: bring-up; 2 ahead in the queue")
    order = []
    for _ in asked:
        release(bench, "kv260")
        order += [lease.label for lease in bench.holders()]
    assert order == ["first", "second", "third", "late"]


def test_several_targets_are_taken_all_or_nothing():
    bench = FakeBench()
    bench.take("alice", "kv260")
    assert refusal(bench.ask, "bob", "arty", "kv260").startswith("busy: kv260 is leased by alice")
    assert bench.holders_of(["arty"]) == []


def test_who_waits_for_two_targets_is_not_starved_by_those_who_want_one():
    bench = FakeBench()
    bench.take("root", "kv260")
    both = bench.ask("alice", "kv260", "arty", wait=True)
    assert "arty is reserved for alice" in refusal(bench.ask, "bob", "arty")
    bench.kill(bench.leases[both].client)
    assert (bench.last_event()[0], bench.take("bob", "arty").state) == ("left", State.HELD)


def test_targets_that_share_something_exclude_each_other():
    targets = {"kv260": {"devices": ["/dev/lab/a"], "holds": ["tftp"], "ports": [3121]}, "arty": {"holds": ["TFTP"]}}
    bench = FakeBench(targets=targets | {"alias": {"devices": ["/dev/lab/a"]}, "port": {"ports": [3121]}})
    bench.take("alice", "kv260")
    for name in ("arty", "alias", "port"):
        assert f"{name} shares hardware with kv260" in refusal(bench.ask, "bob", name)


def test_tags_take_any_free_target_that_is_there_and_not_open():
    bench = FakeBench(targets=TARGETS | {"absent": {"devices": ["/dev/none"], "tags": "Pool"}})
    bench.strangers["arty"] = minicom()
    assert bench.take("alice", tag="POOL").targets == ("kv260",)
    assert refusal(bench.ask, "alice", tag="pool", count=2).startswith("busy: fewer than 2 targets with the tag pool")
    assert refusal(bench.ask, "alice", tag="pool", count=4).startswith("unknown_target")
    waiter = bench.ask("bob", tag="pool", count=2, wait=True)
    release(bench, "kv260")
    assert bench.claim(waiter).targets == ("arty", "kv260")


def test_a_tag_waits_for_a_board_that_is_plugged_in_and_holds_nobody_up_meanwhile():
    unplugged = {"devices": ["/dev/none"], "tags": "pool"}
    bench = FakeBench(targets=TARGETS | {"arty": unplugged})
    assert refusal(bench.ask, "alice", tag="pool", count=2).endswith("arty is unplugged: /dev/none isn't there")
    waiter = bench.ask("alice", tag="pool", count=2, wait=True)
    bench.take("bob", "kv260")
    assert "kv260 is leased by bob" in refusal(bench.ask, "bob", tag="pool")
    release(bench, "kv260")
    assert bench.state_of(waiter) is State.QUEUED
    bench.configure()
    assert bench.claim(waiter).targets == ("arty", "kv260")


def test_a_tag_takes_the_target_that_has_rested_longest():
    bench = FakeBench(targets={name: {"holds": name, "tags": "pool"} for name in "abc"})
    for name in "abc":
        bench.take("alice", name)
    for name in "bca":
        release(bench, name)
    taken = ""
    for _ in range(4):
        taken += bench.take("bob", tag="pool").targets[0]
        release(bench, taken[-1])
    assert taken == "bcab"


def test_several_tags_narrow_the_choice():
    bench = FakeBench(targets=TARGETS | {"kv260": TARGETS["kv260"] | {"tags": ["pool", "hdmi"]}})
    assert bench.take("alice", tag="HDMI, pool").targets == ("kv260",)
    assert refusal(bench.ask, "alice", tag="pool,hdmi").startswith("busy: no target with the tags pool,hdmi")
    assert refusal(bench.ask, "alice", tag="pool,pcie").startswith("unknown_target")


def test_waiters_keep_their_places_while_a_stranger_is_in_the_way():
    bench = FakeBench()
    first, second = (bench.ask(user, "kv260", wait=True) for user in ("alice", "bob"))
    taking.wait_for_strangers(bench, bench.leases[first], {"kv260": minicom()})
    bench.wait(3600)
    told = "kv260 is in use without a lease: minicom (pid 7, bob) has it open"
    assert [bench.obstacle_of(first), bench.obstacle_of(second)] == [told, f"{told}; 1 ahead in the queue"]
    assert refusal(bench.ask, "bob", "kv260").startswith(f"device_in_use: {told}")
    bench.strangers.clear()
    bench.settle()
    assert [bench.state_of(first), bench.state_of(second)] == [State.PREPARING, State.QUEUED]


@pytest.mark.parametrize("evicts", [True, False], ids=["one who evicts", "one who is the stranger"])
def test_who_can_get_past_a_stranger_does(evicts):
    bench = FakeBench()
    blocked, passing = bench.ask("alice", "kv260", wait=True), bench.ask("bob", "kv260", wait=True, evict=evicts)
    stranger = minicom() if evicts else minicom(bench.leases[passing].client)
    taking.wait_for_strangers(bench, bench.leases[blocked], {"kv260": stranger})
    bench.settle()
    assert [bench.state_of(blocked), bench.state_of(passing)] == [State.QUEUED, State.PREPARING]


def test_who_waits_for_a_stranger_keeps_the_place_at_other_targets_too():
    bench = FakeBench()
    both = bench.ask("alice", "kv260", "arty", wait=True)
    taking.wait_for_strangers(bench, bench.leases[both], {"kv260": minicom()})
    assert "arty is reserved for alice" in refusal(bench.ask, "bob", "arty")


def test_the_hint_for_a_system_service_names_require_lease():
    bench = FakeBench()
    found = (minicom(has_system_service=True), minicom())
    assert ["require_lease" in taking.in_use(bench, bench.caller("bob"), x, "").hint for x in found] == [True, False]


def test_two_names_for_one_board_are_not_two_boards():
    bench = FakeBench(targets=TARGETS | {"alias": TARGETS["arty"]})
    assert sorted(bench.take("alice", tag="pool", count=2).targets) == ["arty", "kv260"]


def test_a_drain_lets_the_lease_finish_and_holds_the_queue_until_resume():
    bench = FakeBench()
    lease = bench.take("alice", "kv260")
    holding.drain(bench, bench.caller("root"), ["KV260"], "new fan")
    assert "drained by root" in refusal(bench.ask, "root", "kv260", preempt=True)
    assert bench.state_of(lease.id) is State.HELD
    release(bench, "kv260")
    waiter = bench.ask("bob", "kv260", "arty", wait=True)
    assert bench.obstacle_of(waiter) == "kv260 is drained by root: new fan"
    bench.take("alice", "arty")  # One that waits out a drain reserves nothing.
    release(bench, "arty")
    assert holding.resume(bench, bench.caller("root"), ["kv260", "arty"]) == ["kv260"]
    bench.settle()
    assert bench.state_of(waiter) is State.PREPARING


def test_preempting_goes_ahead_of_the_queue():
    bench = FakeBench(admins=["bob"])
    held, waiter = bench.take("alice", "kv260"), bench.ask("alice", "kv260", wait=True)
    taken = bench.ask("bob", "kv260", preempt=True, purpose="demo")
    assert bench.last_event() == ("preempted", "demo")
    assert [bench.state_of(x) for x in (held.id, waiter, taken)] == [State.GONE, State.QUEUED, State.PREPARING]


def test_a_users_share_of_the_queue_is_limited():
    bench = FakeBench()
    bench.take("root", "kv260")
    for _ in range(limits.MAX_WAITING):
        bench.ask("alice", "kv260", wait=True)
    assert refusal(bench.ask, "alice", "kv260", wait=True).startswith("queue_full")
    assert bench.obstacle_of(bench.ask("bob", "kv260", wait=True)).endswith(f"{limits.MAX_WAITING} ahead in the queue")


def test_a_client_that_asks_again_has_its_old_place():
    bench = FakeBench()
    bench.take("root", "kv260")
    first, _ = (bench.ask("alice", "kv260", wait=True) for _ in range(2))
    assert taking.pending(bench, Caller(1000, "alice", bench.leases[first].client)).id == first
    assert taking.pending(bench, bench.caller("alice")) is None


STEPS = st.tuples(
    st.sampled_from(["ask", "wait", "wait", "end", "drain"]),
    st.sets(st.sampled_from(model.NAMES), min_size=1, max_size=2).map(sorted),
    st.integers(0, 11),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(STEPS, max_size=40))
def test_the_rules_agree_with_the_model_of_the_manual(steps):
    bench, expected = FakeBench(targets={name: {"holds": name} for name in model.NAMES}), model.Model()
    for step, names, number in steps:
        if step == "drain":
            if not holding.resume(bench, bench.caller("root"), names[:1]):
                holding.drain(bench, bench.caller("root"), names[:1], "")
            expected.drained ^= {names[0]}
            expected.serve()
        elif step == "end" and expected.leases:
            bench.end(list(bench.leases.values())[number % len(bench.leases)], "released")
            expected.end(expected.leases[number % len(expected.leases)])
        elif step != "end" and expected.ask(model.Lease("alice", names), may_wait=step == "wait") == "busy":
            assert refusal(bench.ask, "alice", *names).startswith("busy")
        elif step != "end":
            bench.ask("alice", *names, wait=True)
        bench.settle()
        assert [(list(x.targets), bool(x.wants)) for x in bench.leases.values()] == [
            (x.targets, x.waits) for x in expected.leases
        ]
        assert len(queue.obstacles(bench, bench.leases.values())) == sum(x.waits for x in expected.leases)
