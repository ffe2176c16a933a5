"""What `run TARGET` does with a token whose lease it can't enter."""

import pytest

from tests.leases import failure, lease_of

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]


def with_token(bench, token, words):
    return failure(bench, f"BENCHLEASE_TOKEN={token} benchlease run {words} -- true")


def test_a_lease_that_was_lost_is_not_quietly_taken_again(bench):
    token, told = bench.run("benchlease acquire kv260", "alice").stdout.strip(), "was preempted by root: demo"
    bench.run("benchlease preempt kv260 --reason demo")
    for targets in ("KV260", "kv260 arty"):
        status, said = with_token(bench, token, targets)
        assert (status, f"the lease on kv260 {told}" in said, "[invalid_token]" in said) == (1, True, True), said
    assert [with_token(bench, token, words)[0] for words in ("arty", "--tag zynqmp")] == [0, 0]


def test_a_wrong_token_is_refused(bench):
    status, said = with_token(bench, "0" * 32, "kv260")
    assert (status, "the token is wrong" in said) == (1, True)


def test_joiners_in_a_purpose_are_text(bench):
    purpose = "می\u200cشود 👩\u200d💻\xa0!"
    bench.run(f"benchlease acquire kv260 --purpose '{purpose}'", "alice")
    assert (lease_of(bench)["purpose"], purpose in bench.run("benchlease status", "bob").stdout) == (purpose, True)
