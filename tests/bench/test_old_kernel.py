"""The core tests again, on Linux 5.10 with Python 3.9."""

# ruff: noqa: F401
import pytest

from tests.bench import test_cables, test_keeper
from tests.bench.test_cables import (
    test_a_rogue_that_came_first_is_named_and_evicted,
    test_openocd_gets_the_cable_inside_the_lease_and_not_outside,
    test_the_lease_follows_a_replug_and_leaves_the_old_numbers_behind,
)
from tests.bench.test_lease_command import test_why_names_the_process_the_user_the_lease_and_what_to_do
from tests.bench.test_lease_crashes import test_kill_9_of_run
from tests.bench.test_lease_ports import ports, test_a_server_in_a_lease_is_its_holders_alone
from tests.bench.test_leases import (
    test_a_lease_closes_the_device_to_everyone_else_until_run_returns,
    test_a_lease_inside_a_lease_has_both,
    test_inside_a_lease_the_other_targets_are_closed_though_free,
    test_sub_cgroups_are_in_the_lease_or_forbidden,
)
from tests.bench.test_private_ports import net, test_two_leases_serve_one_port_and_nobody_else_gets_in
from tests.leases import ask, line, status


@pytest.fixture
def bench(old_bench):
    return old_bench


@pytest.fixture
def qemu_bench(old_bench):
    return old_bench


def test_it_is_old_and_has_the_basic_guard(bench):
    kernel, _, python = bench.run("uname -r; python3 -V").stdout.split()
    assert (kernel[:5], python[:4], status(bench)["guard"]) == ("5.10.", "3.9.", "basic")


def test_a_real_reboot(qemu_bench):
    test_cables.test_after_a_real_reboot_the_guard_is_attached_and_the_lease_stands(qemu_bench)


def test_a_sandbox_is_told_that_it_needs_a_newer_kernel(bench):
    bench.run("touch /run/docker.sock")
    (answer,) = ask(bench, "root", line("hold", targets=["kv260"], engine="docker", name="box"))
    assert (answer["error"]["code"], "Linux 6.1" in answer["error"]["hint"]) == ("lease_unsupported", True)


def test_the_flocks_stay_held_through_a_restart(bench):
    test_keeper.test_the_flocks_stay_held_through_a_restart(bench)
