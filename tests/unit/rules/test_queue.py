"""Who gets what next."""

from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils._benchlease.protocol import limits
from plugins.module_utils._benchlease.rules import holding, queue, taking
from plugins.module_utils._benchlease.rules.lease import State
from plugins.module_utils._benchlease.rules.permissions import Caller
from tests import model
from tests.rules import TARGETS, FakeBench, refusal


def release(bench, *names):
    holding.release(bench, bench.caller("root"), bench.holders_of(names))
    bench.settle()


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
    assert bench.take("alice", tag="POOL", open_nodes=bench.hardware.nodes("arty")).targets == ("kv260",)
    assert refusal(bench.ask, "alice", tag="pool", count=2).startswith("busy: fewer than 2 targets with the tag pool")
    assert refusal(bench.ask, "alice", tag="pool", count=4).startswith("unknown_target")
    waiter = bench.ask("bob", tag="pool", count=2, wait=True)
    release(bench, "kv260")
    assert bench.claim(waiter).targets == ("arty", "kv260")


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
