"""What the tests of leases share."""

import json
import shlex
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from lab.host import wait_until
from lab.probes import OPENS, try_open
from lab.releases import SITE, install
from plugins.module_utils._benchlease.protocol.lines import VERSION

BOARD, OTHER_BOARD = "/dev/lab/kv260", "/dev/lab/arty"
RUN = "benchlease run kv260 --"
KEEPER = "$(systemctl show -P MainPID benchlease)"
ASK_KEEPER = Path(__file__).with_name("ask_keeper.py").read_text()
LEFTOVERS = "find /sys/fs/cgroup /run -maxdepth 5 -name 'benchlease-*'"


@pytest.fixture
def no_lease_is_left(bench):
    yield
    gone = f'timeout 60 sh -c "while {LEFTOVERS} 2>&- | grep -q .; do sleep 0.05; done"'
    bench.run(f"benchlease release kv260 arty --force && {gone}")


@pytest.fixture
def lease_bench(bare_bench):
    """A bench of the test's own, with the site's leases."""
    install(bare_bench)
    return bare_bench


@contextmanager
def configured(bench, **options):
    """With these options in place of the site's, while the block runs."""

    def reinstall(variables):
        command = "cat >/run/bench.json; benchlease confine install --force --config /run/bench.json"
        bench.run(command, stdin=json.dumps(SITE | variables))

    reinstall({f"lease_confine_{name}": value for name, value in options.items()})
    try:
        yield
    finally:
        reinstall({})


def status(bench):
    return json.loads(bench.run("benchlease status --json", "bob").stdout)


def lease_of(bench, name="kv260"):
    return next(target["lease"] for target in status(bench)["targets"] if target["name"] == name)


def failure(bench, command, user="alice", **options):
    done = bench.run(command, user, check=False, **options)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def line(verb, **fields):
    return f"{verb} {json.dumps({'protocol': VERSION, **fields})}"


def ask(bench, user, *lines):
    """The keeper's answers to these lines, which one process sends."""
    done = bench.run(f"python3 -c {shlex.quote(ASK_KEEPER)}", user, stdin="".join(f"{one}\n" for one in lines))
    return list(map(json.loads, done.stdout.splitlines()))


def codes(bench, user, *lines):
    return [answer.get("error", {}).get("code") for answer in ask(bench, user, *lines)]


def wait_until_free(bench):
    wait_until(lambda: try_open(bench, BOARD, "bob") == OPENS, "the board to open again")


@contextmanager
def waiter(bench, user, words, command="true", program="benchlease"):
    """A `run` that is in the queue. Its `said` is the line on whom it waits for. It is hung up on after the block."""
    login = bench.ssh_command(f"{program} run {words} --timeout 50s -- {command}", user)
    pipe = subprocess.PIPE
    with subprocess.Popen(login, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        process.said = process.stderr.readline()
        assert "waiting: " in process.said
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def through_ssh(bench, job, name):
    """Run alice's job over ssh -L. Gives the job's first line, and a remote client's socket to port 3121."""
    forward = bench.directory / name
    login = bench.ssh_command(job, "alice", f"-L{forward}:127.0.0.1:3121")
    with (
        subprocess.Popen(login, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh,
        socket.socket(socket.AF_UNIX) as far,
    ):
        first_line = ssh.stdout.readline()
        far.connect(str(forward))
        yield first_line, far
