"""When a lease ends."""

from dataclasses import replace

import pytest

from plugins.module_utils._benchlease.rules import chores, deadlines, holding, reports
from plugins.module_utils._benchlease.rules.bench import CLAIM_SECONDS, Clock
from plugins.module_utils._benchlease.rules.lease import Sandbox, State
from tests.rules import TARGETS, FakeBench, refusal

MINUTE, HOUR = 60, 3600


def test_a_lease_goes_through_its_states_in_order_and_keeps_its_targets_until_it_is_gone():
    bench = FakeBench()
    first, second = bench.take("alice", "kv260"), bench.ask("bob", "kv260", wait=True)
    bench.end(first, "released")
    chores.advance(bench)  # Its command hasn't died yet.
    assert (bench.state_of(first.id), bench.state_of(second)) == (State.ENDING, State.QUEUED)
    with pytest.raises(ValueError, match="from QUEUED to HELD"):
        bench.hold(bench.leases[second])
    bench.settle()
    assert (bench.state_of(first.id), bench.state_of(second)) == (State.GONE, State.PREPARING)


def test_a_ttl_ends_a_lease_on_time_but_not_under_a_running_command():
    bench = FakeBench()
    idle, busy = bench.take("alice", "arty", ttl=MINUTE), bench.take("alice", "kv260", ttl=MINUTE)
    command = bench.start_command(busy)
    bench.wait(MINUTE - 1)
    assert (bench.state_of(idle.id), deadlines.seconds_to_next(bench)) == (State.HELD, 1)
    bench.wait(1)
    assert (bench.state_of(idle.id), bench.last_event()) == (State.GONE, ("expired", "its time was up"))
    assert (bench.state_of(busy.id), deadlines.seconds_to_next(bench)) == (State.HELD, float("inf"))
    bench.wait(HOUR)
    bench.kill(command)  # The TTL starts again, so that the job's next step finds the lease.
    bench.wait(MINUTE - 1)
    assert bench.state_of(busy.id) is State.HELD
    bench.wait(1)
    assert bench.leases == {}


def test_a_ttl_starts_again_neither_past_the_benchs_limit_nor_at_a_reboot():
    bench = FakeBench(max_duration="1h")
    limited, rebooted = (bench.take("alice", name, ttl=10 * MINUTE) for name in ("arty", "kv260"))
    command, _ = map(bench.start_command, (limited, rebooted))
    bench.wait(55 * MINUTE)
    bench.kill(command)
    assert bench.leases[limited.id].expires == bench.clock.now + 5 * MINUTE
    bench.clock = Clock(bench.clock.now + MINUTE, "second", bench.clock.now)
    bench.settle()
    assert list(bench.leases) == [limited.id]


def test_the_grace_is_the_longest_of_the_targets_and_counts_from_sigterm():
    bench = FakeBench(grace="5s", targets=TARGETS | {"arty": TARGETS["arty"] | {"grace": "2m"}})
    lease = bench.take("alice", "arty", "kv260", ttl=MINUTE)
    place = f"/{bench.start_command(lease)}"
    bench.end(lease, "released")

    def left_after(seconds, jump=0):
        bench.clock = Clock(bench.clock.now + seconds + jump, "first", bench.clock.boot_time + jump)
        deadlines.end_lapsed(bench)
        return deadlines.longest_grace_left(bench, bench.leases[lease.id])

    assert left_after(HOUR) == 2 * MINUTE  # No keeper ran.
    deadlines.hear_of_signals(bench, bench.leases[lease.id], place, "")
    assert (left_after(20), left_after(10, jump=HOUR)) == (100, 90)
    assert reports.summary(bench, bench.leases[lease.id]).endswith("have stopped, in 1m30s at most")
    assert "is leased by alice" in refusal(bench.ask, "bob", "kv260")
    holding.preempt(bench, bench.caller("root"), [lease], "", now=True)
    deadlines.hear_of_signals(bench, bench.leases[lease.id], place, "")  # It was under way.
    assert left_after(0) == 0
    bench.settle()
    assert bench.grace_of(bench.take("bob", "kv260")) == 5


def test_what_a_command_leaves_running_stays_until_its_lease_ends():
    bench = FakeBench()
    lease = bench.take("alice", "kv260", ttl=MINUTE)
    command = bench.start_command(lease)
    bench.alive.add(f"/{command}")
    bench.kill(command)
    assert len(bench.leases[lease.id].runs) == 1
    bench.wait(MINUTE)
    assert bench.leases == {}


def test_a_lease_from_another_machine_ends_with_its_client_though_its_command_runs():
    bench = FakeBench()
    lease = bench.take("alice", "kv260")
    bench.start_command(lease)
    bench.kill(lease.runs[0].runner)
    assert (bench.leases, bench.last_event()) == ({}, ("finished", ""))


def test_renewal_and_the_benchs_limit():
    bench = FakeBench(max_duration="3h")
    assert "at most 3h00m" in refusal(bench.ask, "alice", "kv260", ttl=4 * HOUR)
    lease = bench.take("alice", "kv260", ttl=10 * MINUTE)

    def renew(ttl):
        return holding.renew(bench, bench.leases[lease.id], ttl), bench.leases[lease.id].expires - bench.clock.now

    assert [renew(ttl) for ttl in (2 * HOUR, 0, 24 * HOUR)] == [(False, 2 * HOUR), (False, 2 * HOUR), (True, 3 * HOUR)]
    assert "lasts as long as its command" in refusal(holding.renew, bench, bench.take("bob", "arty"), HOUR)
    bench.start_command(lease)
    bench.wait(3 * HOUR)
    assert (bench.leases, bench.last_event()) == ({}, ("expired", "the bench's limit is 3h00m"))


def test_a_turn_that_is_not_taken_passes_on_unless_the_keeper_was_down():
    bench = FakeBench()
    stopped, second = (bench.ask(user, "kv260", wait=True) for user in ("alice", "bob"))
    bench.wait(CLAIM_SECONDS)
    assert (bench.state_of(stopped), bench.state_of(second)) == (State.GONE, State.PREPARING)
    bench.clock = replace(bench.clock, now=bench.clock.now + HOUR)
    deadlines.renew_turns(bench)
    bench.wait(CLAIM_SECONDS - 1)
    assert bench.claim(second).state is State.HELD


@pytest.mark.parametrize("jump", [48 * HOUR, -48 * HOUR])
def test_a_clock_that_is_set_neither_ends_nor_stretches_a_lease(jump):
    bench = FakeBench()
    lease = bench.take("alice", "kv260", ttl=30 * MINUTE)
    bench.clock = Clock(bench.clock.now + jump, "first", bench.clock.boot_time + jump)
    bench.wait(MINUTE)
    assert reports.summary(bench, bench.leases[lease.id]) == "alice, taken 1m ago, 29m left"


def test_a_reboot_ends_commands_and_waiters_and_a_clock_in_the_past_stretches_nothing():
    bench = FakeBench()
    kept = bench.take("alice", "kv260", ttl=HOUR)
    bench.take("alice", "arty")
    bench.ask("bob", "kv260", wait=True)
    bench.clock = Clock(100, "second", 0)  # The same pids are in use again.
    bench.settle()
    assert (list(bench.leases), deadlines.seconds_to_next(bench)) == ([kept.id], HOUR)


def test_a_lease_ends_with_its_target():
    bench = FakeBench()
    bench.take("alice", "kv260", "arty")
    bench.configure(targets={"arty": TARGETS["arty"]})
    assert (bench.leases, bench.last_event()) == ({}, ("removed", "kv260 is no longer a target"))


def test_a_sandboxs_lease_ends_only_when_its_engine_says_that_it_is_gone():
    bench = FakeBench()
    number = bench.ask("root", "kv260")
    task = bench.leases[number].client
    bench.update(bench.leases[number], sandbox=Sandbox("docker", "box", "/slice", f"first {task}"))
    bench.claim(number)
    bench.alive.add("/slice")
    bench.kill(task)
    bench.wait(HOUR)
    assert not deadlines.is_sandbox_in_doubt(bench, bench.leases[number])
    bench.kill("/slice")
    for is_gone, state in ((False, State.HELD), (True, State.CLEANING)):
        bench.wait(deadlines.SANDBOX_SECONDS)
        deadlines.hear_engine(bench, bench.leases[number], is_gone)
        bench.settle()
        assert bench.state_of(number) is state
    chores.hear_done(bench, bench.leases[number])
    bench.settle()
    assert bench.leases == {}
