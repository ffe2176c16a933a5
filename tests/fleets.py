"""What the tests of a fleet share."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from lab import playbooks
from lab.fleet import Fleet
from lab.host import COMMAND
from tests.leases import lease_of

PIPE = subprocess.PIPE


@pytest.fixture(scope="module")
def rolled_out():
    with Fleet(f"fleet{os.getpid()}", 3, missing=["down"]) as fleet:
        variables = ("-e", playbooks.SITE_VARS, "-e", '{"benchlease_sandboxes": [], "benchlease_batch": 1}')
        fleet.roll_out = playbooks.attempt(fleet, playbooks.SITE, *variables)
        # As a vendor's settings script would.
        fleet.benches[0].run("sed -i '1i printf noise' .bashrc", "alice")
        yield fleet


@pytest.fixture
def fleet(rolled_out):
    yield rolled_out
    for bench in rolled_out.benches:
        bench.run("benchlease release kv260 arty --force")


def environment(fleet, **more):
    hosts = ", ".join(["down", *fleet.hosts])
    return os.environ | {"BENCHLEASE_SSH": f"ssh -F {fleet.ssh_config} -l alice", "BENCHLEASE_HOSTS": hosts} | more


def benchlease(fleet, *words, stdin="", **variables):
    options = {"env": environment(fleet, **variables), "input": stdin, "capture_output": True, "text": True}
    done = subprocess.run([*COMMAND, *words], check=False, timeout=100, **options)
    assert "Traceback" not in done.stderr
    done.stdout = done.stdout.removeprefix("noise")
    return done


@contextmanager
def started(fleet, *words, **variables):
    command = ["env", "--default-signal", *COMMAND, *words]  # Tests that run in the background ignore SIGINT.
    streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "text": True}
    with subprocess.Popen(command, env=environment(fleet, **variables), process_group=0, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def holders(fleet):
    return [bench for bench in fleet.benches if lease_of(bench)]


def count_of(fleet, event):
    query = f"benchlease log --limit 9999 --query \"length(log[?event=='{event}'])\""
    return sum(int(bench.run(query).stdout) for bench in fleet.benches)
