"""Hooks, and the other steps around a lease."""

from dataclasses import replace

import pytest

from plugins.module_utils._benchlease.rules import chores, deadlines, holding, reports
from plugins.module_utils._benchlease.rules.bench import Clock
from plugins.module_utils._benchlease.rules.lease import Run, Sandbox, State
from tests.rules import TARGETS, FakeBench, refusal

HOOKS = {"before_lease": "on", "after_lease": "off", "hook_timeout": "1m"}


@pytest.fixture
def bench():
    return FakeBench(targets={name: target | HOOKS for name, target in TARGETS.items()})


def prepare(bench, user, *targets, **more):
    number = bench.ask(user, *targets, **more)
    bench.claimed.add(number)
    chores.prepare(bench, bench.leases[number])
    return number


def due(bench, number):
    chore = chores.due(bench, bench.leases[number])
    return chore and f"{chore.kind} {chore.target}"


def start(bench, number):
    """Returns the hook's process."""
    lease, process = bench.leases[number], bench.caller("root").process
    run = Run(1, f"/{process}", bench.clock.boot, process, process, is_hook=True)
    chores.hear_start(bench, lease, chores.due(bench, lease), run)
    bench.settle()
    return process


def finish(bench, number, status=0, output=""):
    bench.kill(bench.leases[number].chores[0].process or start(bench, number))
    lease = bench.leases[number]
    chores.hear_outcome(bench, lease, chores.due(bench, lease), status, output)
    bench.settle()


def test_hooks_run_in_order_and_nobody_gets_a_target_until_the_last_has_ended(bench):
    number, waiter, steps = prepare(bench, "alice", "kv260", "arty"), bench.ask("bob", "arty", wait=True), []
    while bench.leases[number].chores:
        steps.append(due(bench, number))
        finish(bench, number)
    bench.release("root", bench.claim(number))
    bench.settle()
    assert "once after_lease of arty has run" in reports.summary(bench, bench.leases[number])
    while number in bench.leases:
        assert bench.state_of(waiter) is State.QUEUED
        steps.append(due(bench, number))
        finish(bench, number)
    assert steps == [
        *("before_lease arty", "appear arty", "before_lease kv260", "appear kv260"),
        *("after_lease arty", "after_lease kv260"),
    ]
    assert (bench.state_of(waiter), bench.drains) == (State.PREPARING, {})


def test_a_turn_that_is_never_used_runs_no_hook(bench):
    bench.kill(bench.leases[bench.ask("alice", "kv260")].client)
    assert bench.leases == {}


def test_a_lease_that_ends_during_its_hook_lets_that_finish_and_is_cleaned(bench):
    number = prepare(bench, "alice", "arty", "kv260")
    start(bench, number)
    bench.kill(bench.leases[number].client)
    assert (bench.state_of(number), len(bench.leases[number].runs), due(bench, number)) == (State.ENDING, 1, None)
    finish(bench, number)
    assert due(bench, number) == "after_lease arty"


@pytest.mark.parametrize(("status", "cause"), [(3, "exited with status 3: no power"), (None, "was killed: no power")])
def test_a_hook_that_fails_drains_its_target_and_after_lease_still_runs(bench, status, cause):
    finish(bench, number := prepare(bench, "alice", "kv260"), status, "no power")
    assert (bench.last_event(), due(bench, number)) == (
        ("failed", f"before_lease of kv260 {cause}"),
        "after_lease kv260",
    )
    finish(bench, number, 1, "a consequence")
    assert (bench.leases, refusal(bench.ask, "bob", "kv260")) == (
        {},
        f"busy: kv260 is drained by before_lease: {cause}",
    )


def test_a_hook_is_stopped_at_its_timeout_whatever_the_clock_is_set_to(bench):
    start(bench, number := prepare(bench, "alice", "kv260"))
    bench.clock = Clock(bench.clock.now + 3600, "first", bench.clock.boot_time + 3600)
    bench.wait(59)
    assert (chores.seconds_to_next(bench), deadlines.runs_to_stop(bench, bench.leases[number])) == (1, [])
    bench.wait(1)
    assert len(deadlines.runs_to_stop(bench, bench.leases[number])) == 1
    finish(bench, number, 0)  # It has trapped SIGTERM.
    assert bench.drains["kv260"].reason == "took longer than 1m"


@pytest.mark.parametrize("wait", [True, False])
def test_a_request_by_tag_goes_on_to_another_target_with_its_token(bench, wait):
    number = prepare(bench, "alice", tag="pool", ttl=60, wait=wait)
    asked = bench.leases[number]
    finish(bench, number, 1)
    (successor,) = bench.holders_of(["kv260"])
    assert (asked.targets, successor.client, successor.token) == (("arty",), asked.client, asked.token)
    assert not any(event.token for event in bench.events)


def test_it_keeps_its_place_in_the_queue(bench):
    number, other = prepare(bench, "alice", tag="pool", wait=True), bench.ask("root", "kv260")
    later = bench.ask("bob", tag="pool", wait=True)
    finish(bench, number, 1)
    bench.kill(bench.leases[other].client)
    assert ([lease.user for lease in bench.holders_of(["kv260"])], bench.state_of(later)) == (["alice"], State.QUEUED)


def test_after_a_reboot_the_lease_is_cleaned_and_a_hook_that_was_cut_off_runs_again(bench):
    number = bench.take("alice", "kv260").id
    for boot in ("second", "third"):
        bench.clock = replace(bench.clock, boot=boot)
        bench.settle()
        if (chore := chores.due(bench, bench.leases[number])).process:
            chores.hear_interruption(bench, bench.leases[number], chore)
        start(bench, number)
    finish(bench, number)
    assert (bench.leases, bench.drains) == ({}, {})


def test_a_target_that_a_sandbox_gives_back_is_cleaned_too(bench):
    lease = bench.update(bench.take("root", "arty", "kv260", ttl=60), token=None, sandbox=Sandbox("", "", "/s", "a b"))
    holding.let_go(bench, bench.caller("root"), lease, ["arty"])
    bench.settle()
    assert (bench.state_of(lease.id), due(bench, bench.holders_of(["kv260"])[0].id)) == (
        State.HELD,
        "after_lease kv260",
    )


def test_a_target_with_a_hook_may_be_absent():
    bench = FakeBench(targets={"off": {"devices": "/dev/none", "tags": "pool", "before_lease": "on"}})
    assert bench.state_of(bench.ask("alice", tag="pool")) is State.PREPARING


def test_only_whoever_controls_a_lease_can_say_that_its_board_is_broken():
    bench = FakeBench()
    lease = bench.take("alice", "arty", "kv260", ttl=60)
    assert "have no token" in refusal(bench.release, "alice", lease, broken="smoke")
    bench.release("alice", lease, token=lease.token, targets=["KV260"], broken="smoke")
    assert [reports.drain_summary(drain) for drain in bench.drains.values()] == ["drained by alice: smoke"]
    assert "have no token" in refusal(bench.release, "alice", lease, broken="while it ends")
    assert list(bench.drains) == ["kv260"]


def test_a_targets_variables_join_the_leases():
    bench = FakeBench(targets={name: {"holds": name, "env": {"BOARD_IP": name, "BAUD": "9600"}} for name in "ab"})
    variables = bench.hardware.variables(["a", "b"], [])
    assert (variables["BOARD_IP"], variables["BAUD"]) == ("a b", "9600")
