"""What a holder is told, and when."""

import pytest

from plugins.module_utils._benchlease.rules import notices
from tests.rules import FakeBench


def test_the_deadline_is_told_with_the_benchs_limit():
    bench = FakeBench(max_duration="8h")
    limit = "the lease ends in 8h00m (2001-09-09T09:46:40Z) at the latest: the bench's limit is 8h00m"
    assert notices.deadline(bench, bench.take("alice", "arty")) == [limit]
    assert notices.deadline(bench, bench.take("alice", "kv260", ttl=600)) == [
        "the lease ends in 10m (2001-09-09T01:56:40Z), unless it is renewed or a command runs in it",
        limit,
    ]
    bench = FakeBench()
    assert notices.deadline(bench, bench.take("alice", "arty")) == []


@pytest.mark.parametrize(("limit", "ahead"), [("8h", ["10m", "1m"]), ("5m", ["1m"]), ("40s", ["20s"]), (None, [])])
def test_a_running_command_is_warned_once_at_each_mark(limit, ahead):
    bench, told, said = FakeBench(max_duration=limit), notices.Told(), []
    lease = bench.take("alice", "kv260")
    while (seconds := told.seconds_to_next(bench, lease)) < float("inf"):
        assert told.due(bench, lease) == []
        bench.wait(seconds)
        said += told.due(bench, lease)
    assert [line.removeprefix("the lease on kv260 ends in ").split()[0] for line in said] == ahead


def test_a_holder_hears_of_each_new_waiter_but_is_not_flooded():
    bench, told = FakeBench(), notices.Told()
    lease = bench.take("alice", "kv260")
    bench.take("alice", "arty")
    bench.ask("bob", "arty", wait=True)
    assert told.due(bench, lease) == []
    bench.ask("bob", "kv260", wait=True, purpose="demo")
    assert told.due(bench, lease) == ["someone waits for kv260: bob, asked 0s ago: demo"]
    bench.ask("root", tag="pool", wait=True)
    assert (told.due(bench, lease), told.seconds_to_next(bench, lease)) == ([], notices.QUIET_SECONDS)
    bench.wait(notices.QUIET_SECONDS)
    assert told.due(bench, lease) == ["someone waits for kv260 (2 in the queue): root, asked 10s ago"]
    bench.wait(3600)
    assert told.due(bench, lease) == []
