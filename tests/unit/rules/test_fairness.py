"""Sharing a host fairly: limits on how many, how long and how idle, and the account of who had what."""

from plugins.module_utils._benchlease.rules import idleness, notices, reports
from plugins.module_utils._benchlease.rules.lease import State
from plugins.module_utils._benchlease.rules.usage import LeaseEvent, Usage
from tests.rules import FakeBench, refusal

HOUR = 3600
GPUS = {f"gpu{n}": {"devices": f"/dev/lab/{n}", "tags": ["GPU", "big" if n < 2 else "small"]} for n in range(4)}


def test_a_request_over_its_users_limit_waits_and_holds_nobody_up():
    bench = FakeBench(targets=GPUS, max_targets={"gpu": 2})
    first, _ = bench.take("alice", "gpu0"), bench.take("alice", "gpu1")
    over = bench.ask("alice", tag="gpu", wait=True)
    assert (
        bench.obstacle_of(over) == "alice is at the limit: one user may hold 2 of the targets with the tag gpu at once"
    )
    assert bench.take("bob", tag="gpu", count=2).targets == ("gpu2", "gpu3")
    bench.release("root", first)
    bench.settle()
    assert bench.state_of(over) is State.PREPARING


def test_requests_that_are_served_together_count_together():
    bench = FakeBench(targets=GPUS, max_targets={"gpu": 1})
    everything = bench.take("root", *GPUS)
    waiters = [bench.ask(user, tag="gpu", wait=True) for user in ("alice", "alice", "bob")]
    bench.release("root", everything, force=True)
    bench.settle()
    assert list(map(bench.state_of, waiters)) == [State.PREPARING, State.QUEUED, State.PREPARING]


def test_a_choice_keeps_within_each_tags_limit_and_a_request_that_never_can_is_refused():
    bench = FakeBench(targets=GPUS, max_targets={"big": 1})
    assert refusal(bench.ask, "alice", "gpu0", "gpu1", wait=True).startswith("not_allowed: one user may hold 1")
    assert bench.take("alice", tag="gpu", count=3).targets == ("gpu0", "gpu2", "gpu3")


def test_a_targets_own_max_duration_replaces_the_benchs_and_the_shortest_counts():
    own = {"gpu0": GPUS["gpu0"] | {"max_duration": "1h"}, "gpu1": GPUS["gpu1"] | {"max_duration": "2d"}}
    bench = FakeBench(targets=GPUS | own, max_duration="8h")
    assert "lasts at most 1h00m" in refusal(bench.ask, "alice", "gpu0", "gpu2", ttl=2 * HOUR)
    bench.take("alice", "gpu0", "gpu2")
    long = bench.take("bob", "gpu1")
    bench.wait(HOUR)
    assert bench.last_event() == ("expired", "the target's limit is 1h00m")
    bench.wait(24 * HOUR)
    assert list(bench.leases) == [long.id]


def test_an_idle_lease_is_warned_and_then_ended_but_never_early():
    bench = FakeBench(targets={"gpu0": GPUS["gpu0"] | {"idle_limit": "1h"}})
    lease, told, opened_at, said = bench.take("alice", "gpu0"), notices.Told(), 0, []
    bench.settle()
    for minute in range(1, 300):
        bench.wait(idleness.seconds_to_next(bench))
        opened_at = bench.clock.uptime - 1 if minute == 155 else opened_at  # For a moment, between two looks.
        idleness.hear_look(bench, lease, minute < 100, opened_at)
        if bench.leases[lease.id].is_over:
            break
        said += [(minute, line.split(" (")[0]) for line in told.due(bench, lease)]
        assert reports.summary(bench, lease).endswith("idle") == (150 <= minute < 155 or minute >= 205)
    assert said == [(when, "the lease on gpu0 is idle, and ends in 10m") for when in (150, 205)]
    assert (minute, bench.last_event()) == (215, ("expired", "nothing in it had the hardware open for 1h00m"))


def test_usage_counts_what_falls_in_the_period_and_what_still_stands():
    bench, usage = FakeBench(), Usage()
    standing = bench.take("bob", "arty")
    start = bench.clock.now - 8 * HOUR
    history = [
        *((0, 1, "alice", "arty kv260", "leased"), (1, 2, "bob", "kv260", "queued")),
        *((4, 1, "alice", "arty kv260", "ended"), (4, 2, "bob", "kv260", "leased"), (5, 2, "bob", "kv260", "ended")),
        *((5, 3, "carol", "arty", "queued"), (6, 3, "carol", "arty", "ended")),  # She gave up.
    ]
    events = [*((start + hour * HOUR, 10 + n, *rest) for hour, n, *rest in history)]
    usage.hear(
        LeaseEvent(n, *event) for n, event in enumerate([*events, (standing.started, 1, "bob", "arty", "leased")])
    )
    bench.wait(2 * HOUR)

    def rows(seconds):
        report = usage.report(bench, seconds)
        return [tuple(row.values()) for row in (*report["users"], *report["targets"])]

    assert rows(99 * HOUR) == [
        *(("alice", 1, 8, 0.4, 0, 0), ("bob", 2, 3, 0.15, 1.5 * HOUR, 3 * HOUR)),
        *(("arty", 2, 6, 0.6, 0, 0), ("kv260", 2, 5, 0.5, 1.5 * HOUR, 3 * HOUR)),
    ]
    assert [row[:3] for row in rows(7 * HOUR)] == [("bob", 2, 3), ("alice", 1, 2), ("arty", 2, 3), ("kv260", 2, 2)]
    assert [row[:4] for row in rows(HOUR)] == [("bob", 1, 1, 0.5), ("arty", 1, 1, 1), ("kv260", 0, 0, 0)]
