"""Joining and sharing a lease."""

import pytest

from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.rules import reports, sharing
from plugins.module_utils._benchlease.rules.lease import State
from tests.rules import TARGETS, FakeBench, refusal


def share(bench, lease, *users):
    sharing.share(bench, bench.leases[lease.id], list(map(bench.caller, users)))


def test_a_guest_enters_only_between_share_and_unshare():
    bench = FakeBench()
    lease = bench.take("alice", "kv260")
    assert "belongs to alice" in refusal(bench.start_command, lease, "bob")
    share(bench, lease, "bob")
    bench.start_command(lease, "bob")
    assert reports.summary(bench, bench.leases[lease.id]).endswith("shared with bob, joined by bob")
    sharing.unshare(bench, bench.leases[lease.id], ["bob"])
    bench.settle()
    assert [run.user for run in bench.leases[lease.id].runs] == ["alice"]
    assert "belongs to alice" in refusal(sharing.lease_to_join, bench, bench.caller("bob"), ["kv260"])
    assert [event.event for event in bench.events] == ["leased", "shared", "joined", "unshared"]


def test_sharing_lets_nobody_in_who_could_not_lease_the_target():
    bench = FakeBench(targets=TARGETS | {"arty": TARGETS["arty"] | {"users": ["alice"]}})
    assert "carol isn't one of this bench's users" in refusal(share, bench, bench.take("alice", "kv260"), "carol")
    assert "only for alice" in refusal(share, bench, bench.take("alice", "arty"), "bob")


def test_a_lease_lasts_as_long_as_its_own_command_and_not_a_joined_one():
    bench = FakeBench()
    lease = bench.take("alice", "kv260")
    bench.kill(bench.start_command(lease, "alice"))
    assert bench.state_of(lease.id) is State.HELD
    bench.start_command(lease, "alice")
    bench.kill(lease.runs[0].runner)
    assert bench.leases == {}


def test_a_guest_cannot_stretch_a_ttl():
    bench = FakeBench()
    share(bench, lease := bench.take("alice", "kv260", ttl=60), "bob")
    ended, _ = bench.start_command(lease, "bob"), bench.start_command(lease, "bob")
    bench.wait(59)
    bench.kill(ended)
    bench.wait(1)
    assert bench.leases == {}


def test_join_needs_a_target_only_where_there_is_a_choice():
    bench = FakeBench()
    assert "no leases are yours" in refusal(sharing.lease_to_join, bench, bench.caller("alice"), [])
    own, other = bench.take("alice", "kv260"), bench.take("bob", "arty")
    assert sharing.lease_to_join(bench, bench.caller("alice"), []).id == own.id
    share(bench, other, "alice")
    assert "2 leases are yours" in refusal(sharing.lease_to_join, bench, bench.caller("alice"), [])


@pytest.mark.parametrize(("user", "hint"), [("alice", "benchlease shell --join kv260"), ("bob", "--wait")])
def test_a_holder_who_asks_for_their_own_target_is_told_of_join(user, hint):
    bench = FakeBench()
    bench.take("alice", "kv260")
    with pytest.raises(BenchleaseError) as raised:
        bench.ask(user, "kv260")
    assert hint in raised.value.hint
