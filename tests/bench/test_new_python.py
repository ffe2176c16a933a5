"""The core tests again, on a bench whose own Python is the control node's."""

# ruff: noqa: F401
import os
import platform

import pytest

from lab import new_bench, playbooks
from lab.probes import EACCES, OPENS, open_command
from lab.python import make_system_python
from tests.bench.test_lease_command import (
    test_every_result_comes_as_json_and_through_a_query,
    test_why_names_the_process_the_user_the_lease_and_what_to_do,
)
from tests.bench.test_lease_crashes import test_kill_9_of_run
from tests.bench.test_lease_ports import ports, test_a_server_in_a_lease_is_its_holders_alone
from tests.bench.test_leases import (
    test_a_lease_closes_the_device_to_everyone_else_until_run_returns,
    test_a_lease_inside_a_lease_has_both,
    test_acquire_run_and_release_by_token,
)
from tests.sandboxes import OUTSIDE_POLICY, execute, lines

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("no_lease_is_left")]


@pytest.fixture(scope="module")
def bench():
    with new_bench(f"new-{os.getpid()}") as bench:
        make_system_python(bench)
        bench.run("lab-import-busybox")
        playbooks.play(bench)
        yield bench


def test_it_is_new_and_confines_a_sandbox(bench):
    assert platform.python_version() in bench.run("benchlease doctor --query 'checks[0].detail'", "alice").stdout
    said = execute(bench, open_command("/dev/gpu0"), open_command(OUTSIDE_POLICY), name="trainer")
    assert lines(said) == [OPENS, EACCES]
