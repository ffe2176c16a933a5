"""A short stress run, and that its judge can see each fault."""

import os

import pytest

from lab import stress


@pytest.mark.long
def test_a_short_fight_has_no_fault():
    seen = stress.stress(f"stress-{os.getpid()}", leases=200, clients=12, seed=1, upgrades=False)
    assert list(stress.faults(seen)) == []
    assert seen["kills"]["keeper"] > 0


def test_the_judge_sees_each_fault():
    def request(first, **more):
        return {"named": ["t"], "held": ["t"], "asked": 0, "first": first, "last": first + 2, "status": 0} | more

    requests = [request(1), request(2), request(10, asked=8), request(20, queued=7), request(30, error="[timeout]")]
    rogues = [{"opens": [("t", 10.5, 11), ("t", 15, 15.1), ("u", 21, 21)], "denials": 1, "connects": [3333]}]
    more = {"hooks": {}, "growth": [(1000 * n, 100 + 9 * n, 9) for n in range(1, 9)]}
    found = list(stress.faults({"requests": requests, "rogues": rogues, "leftovers": ["lease 3"], **more}))
    assert [" ".join(fault.split()[:2]) for fault in found] == [
        *("two holders", "a rogue", "a waiter", "a client", "a rogue", "the keeper", "left over:")
    ]
    with_hooks = {"requests": [request(1)], "rogues": [], "leftovers": [], "growth": [], "hooks": {"t": ["2", "5"]}}
    assert [fault[:22] for fault in stress.faults(with_hooks)] == ["a hook opened t at 2.0"]
