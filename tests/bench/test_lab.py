"""The lab itself, and the ways into it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab import Bench, QemuBench, new_bench
from lab.host import CHECKOUT, wait_until

OWNER = "import sys, lab; lab.new_bench(*sys.argv[1:]).start(); print('up', flush=True); input()"
SCENARIOS = sorted(path.parent.name for path in CHECKOUT.glob("molecule/*/molecule.yml"))


def traces(name):
    """Processes, cgroups, mounts and files that carry a bench's name."""
    processes = subprocess.run(
        ["grep", "-ls", name, *Path("/proc").glob("[0-9]*/cmdline")], capture_output=True, check=False
    )
    cgroups = [*Path("/sys/fs/cgroup").glob(f"*{name}"), *Path("/sys/fs/cgroup").glob(f"*/*{name}")]
    return [
        *processes.stdout.split(),
        *cgroups,
        *filter(None, [Bench.named(name), name in Path("/proc/mounts").read_text()]),
    ]


def owner_of(name):
    owner = subprocess.Popen(
        [sys.executable, "-c", OWNER, name], cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert owner.stdout.readline() == b"up\n"
    assert traces(name)
    return owner


def test_a_bench_goes_when_its_owner_is_killed():
    name = f"orphan-{os.getpid()}"
    with owner_of(name) as owner:
        owner.kill()
    wait_until(lambda: not traces(name), "the bench to go")


def test_so_does_one_in_qemu_that_is_still_booting():
    name = f"orphan-{os.getpid()}"
    with subprocess.Popen([sys.executable, "-c", OWNER, name, "qemu"], cwd=CHECKOUT, stdin=subprocess.PIPE) as owner:
        wait_until(QemuBench(name).ssh_config.exists, "QEMU to run", 600)
        assert traces(name)
        owner.kill()
    wait_until(lambda: not traces(name), "the bench to go")


def test_the_next_bench_clears_one_whose_warden_was_killed_too():
    name = f"orphan-{os.getpid()}"
    with owner_of(name) as owner:
        bench = Bench.named(name)
        os.kill(int((bench.directory / "warden").read_text()), signal.SIGKILL)
        owner.kill()
    wait_until(bench.is_abandoned, "the warden to end")
    with new_bench(f"next-{os.getpid()}"):
        assert not traces(name)


def run(*command, **options):
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        **{"cwd": CHECKOUT, "timeout": 800} | options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_main_command_shows_a_lease_and_a_sandbox():
    output = run("./run-site")
    assert (output.count("Operation not permitted"), output.count("Permission denied")) == (3, 2)


def test_the_main_command_takes_an_inventory(bare_bench):
    variables = '{"lease_confine_targets": {"board": {"holds": ["bench"]}}}'
    run(CHECKOUT / "run-site", bare_bench.inventory.name, "-e", variables, cwd=bare_bench.directory)
    assert "board" in bare_bench.run("benchlease status").stdout


@pytest.mark.long
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_molecule(scenario):
    output = run("molecule", "test", "-s", scenario, env=os.environ | {"NO_COLOR": "1"})
    for step in ("check", "converge", "idempotence", "verify"):
        assert f"{step}: Executed: Successful" in output
    assert not Bench.named(f"molecule-{scenario}-1")
