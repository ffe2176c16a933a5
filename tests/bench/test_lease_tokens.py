"""What `run TARGET` does with a token whose lease it can't enter."""

import pytest

from lab.host import wait_until
from tests.leases import failure, lease_of

pytestmark = pytest.mark.usefixtures("no_lease_is_left")


def with_token(bench, token, words):
    return failure(bench, f"BENCHLEASE_TOKEN={token} benchlease run {words} -- true")


@pytest.mark.parametrize(
    ("ttl", "ending", "told"),
    [
        ("1s", ":", "has ended: its time was up"),
        ("1h", "benchlease preempt kv260 --reason demo", "was preempted by root: demo"),
        ("1h", "benchlease release kv260", "was released by root"),
    ],
    ids=["expired", "preempted", "released by an admin"],
)
def test_a_lease_that_was_lost_is_not_quietly_taken_again(bench, ttl, ending, told):
    token = bench.run(f"benchlease acquire kv260 --ttl {ttl}", "alice").stdout.strip()
    bench.run(ending)
    wait_until(lambda: not lease_of(bench), "the lease to end")
    for targets in ("KV260", "kv260 arty"):
        status, said = with_token(bench, token, targets)
        assert (status, f"the lease on kv260 {told}" in said, "[invalid_token]" in said) == (1, True, True), said
    assert [with_token(bench, token, words)[0] for words in ("arty", "--tag zynqmp")] == [0, 0]


def test_a_wrong_token_is_refused(bench):
    status, said = with_token(bench, "0" * 32, "kv260")
    assert (status, "the token is wrong" in said) == (1, True)


def test_a_token_of_other_targets_or_one_that_was_given_back_is_no_error(bench):
    token = bench.run("benchlease acquire arty", "alice").stdout.strip()
    assert with_token(bench, token, "kv260")[0] == 0
    bench.run("benchlease release arty", "alice")
    assert with_token(bench, token, "arty")[0] == 0


def test_joiners_in_a_purpose_are_text(bench):
    purpose = "می\u200cشود 👩\u200d💻\xa0!"
    bench.run(f"benchlease acquire kv260 --purpose '{purpose}'", "alice")
    assert (lease_of(bench)["purpose"], purpose in bench.run("benchlease status", "bob").stdout) == (purpose, True)
