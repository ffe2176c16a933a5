"""The ledger: what is committed reads back, and the history is bounded."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from plugins.module_utils._benchlease.ledger import store
from plugins.module_utils._benchlease.protocol.limits import MAX_HISTORY
from plugins.module_utils._benchlease.rules import holding
from plugins.module_utils._benchlease.rules.bench import Clock, Sighting
from plugins.module_utils._benchlease.rules.lease import Chore, Sandbox
from plugins.module_utils._benchlease.rules.targets import Gpu
from tests.rules import FakeBench


@pytest.fixture
def ledger(tmp_path):
    with closing(store.Ledger(str(tmp_path / "ledger"))) as opened:
        yield opened


def read(tmp_path, boot="first"):
    (bench := FakeBench()).clock = Clock(1e9, boot, 0)
    with closing(store.Ledger(str(tmp_path / "ledger"))) as again:
        again.read_into(bench)
    return bench


def test_a_lease_in_each_state_reads_back(ledger, tmp_path):
    bench = FakeBench(targets={name: {"holds": name} for name in "abcd"})
    held, ending = bench.take("alice", "a", ttl=60, label="ci"), bench.take("bob", "b")
    cleaning = bench.take("bob", "d")
    bench.start_command(held)
    bench.update(held, admitted={"/a": "b"})
    bench.update(held, sandbox=Sandbox("docker", "box", "/slice", "first 1@1"))
    bench.update(held, guests={"bob": 1001}, news=["bob has joined"])
    bench.update_runs(held, bench.leases[held.id].runs, signalled=2.5, is_stopping=True)
    bench.update(held, gpus={"first": {"a/b=0": Gpu({"/dev/a": (0, 60, 1), "/dev/b": None}, cards=["/dev/a"])}})
    bench.last_used["a"] = 3
    bench.ask("alice", "c")
    bench.ask("bob", "c", wait=True)
    bench.end(ending, "released")
    bench.end(bench.leases[cleaning.id], "released")
    bench.clean(cleaning, [Chore("after_lease", "d", "7@1", "first", 2.5), Chore("tidy")])
    bench.sightings["USB id"] = Sighting("1-1", "0403:6001", ("1.0", "1.1"), ("1-2",))
    holding.drain(bench, bench.caller("root"), ["a"], "new fan")
    ledger.commit(bench)
    again = read(tmp_path)
    assert (again.leases, again.drains, again.last_id) == (bench.leases, bench.drains, 5)
    assert (again.last_used, again.sightings) == ({"a": 3}, bench.sightings)
    assert ledger.ending_of(ending.id).event == "released"


def test_the_number_of_a_request_that_ended_before_a_commit_is_not_used_again(ledger, tmp_path):
    bench = FakeBench()
    number = bench.ask("alice", "kv260")
    bench.kill(bench.leases[number].client)
    ledger.commit(bench)
    assert read(tmp_path).last_id == number


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5, 6, 7])
def test_each_stored_version_opens(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "ledger")) as db:
        db.executescript((Path(__file__).parents[1] / f"fixtures/ledger-v{version}.sql").read_text())
    lease = read(tmp_path).leases[7]
    assert (lease.targets, lease.token, lease.label, lease.state.name) == (
        ("kv260",),
        "stored-token",
        "nightly",
        "HELD",
    )
    assert (lease.is_used, read(tmp_path).sightings) == (True, {})
    if version > 3:
        assert read(tmp_path, "an earlier boot").sightings["USB serial 0123"].port == "1-2"


def whole_history(ledger, targets=(), user=""):
    events, before = ledger.history(targets, user, 30_000, 0)
    while before:
        older, before = ledger.history(targets, user, 30_000, before)
        events = older + events
    return events


def test_the_history_is_bounded_and_filters_by_whole_names(ledger):
    bench = FakeBench()
    for number in range(MAX_HISTORY + 3):
        bench.record("drained", ["kv260", "arty"] if number % 2 else ["kv2"], "alice", str(number))
    ledger.commit(bench)
    assert [int(event.detail) for event in whole_history(ledger)] == list(range(3, MAX_HISTORY + 3))
    assert len(whole_history(ledger, ["kv2", "a", "b"], "alice")) == MAX_HISTORY // 2
    assert whole_history(ledger, user="bob") == []
    assert len(ledger.history([*map(str, range(4000)), "arty"], "", 5, 0)[0]) == 5


def test_long_entries_cannot_fill_the_disk(ledger, tmp_path):
    bench = FakeBench()
    for number in range(400):
        bench.record("queued", ["a-long-name" * 5] * 4096, "alice", str(number))
        if number % 2:
            ledger.commit(bench)
    kept = whole_history(ledger)
    assert (kept[-1].detail, 200 < len(kept) < 400) == ("399", True)
    assert (tmp_path / "ledger").stat().st_size < 1.01 * store.MAX_BYTES
