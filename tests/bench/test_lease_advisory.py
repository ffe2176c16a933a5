"""Leases where nothing was installed as root: each user has a ledger, and the flock arbitrates."""

import json

import pytest

from lab import modules
from lab.host import wait_until
from lab.probes import OPENS, shell, try_open
from lab.releases import this_release
from tests.leases import BOARD, failure, waiter

CONFIG = json.dumps({"targets": {"kv260": {"devices": [BOARD]}}})
IS_LOCKED = "! flock -n /run/lock/benchlease/kv260.lock true"


@pytest.fixture
def command(bare_bench):
    program = this_release(bare_bench)
    assert "not_installed" in failure(bare_bench, f"{program} status")[1]
    for user in ("alice", "bob"):
        bare_bench.run(f"cat >bench.json; {program} confine install --user --config bench.json", user, stdin=CONFIG)
    return program


def test_two_users_take_turns(bare_bench, command):
    with shell(bare_bench, "alice", f"{command} run kv260 --") as lease:
        bare_bench.run(IS_LOCKED, "carol")
        assert try_open(bare_bench, BOARD, "bob") == OPENS
        code, said = failure(bare_bench, f"{command} run kv260 -- true", "bob")
        assert (code, "kv260 is locked by alice" in said) == (75, True)
        assert bare_bench.run(f"{command} status --query 'targets[0].lease.user'", "bob").stdout == "alice\n"
        with waiter(bare_bench, "bob", "kv260", "echo mine", command) as bob:
            said = lease.process.communicate()[1]
            assert bob.communicate()[0] == "mine\n"
    assert "mode: advisory (nothing stops others; nothing is installed as root)" in said
    assert "tip: " in said


def test_of_many_who_wait_at_once_only_one_holds_it_at_a_time(bare_bench, command):
    job = f"{command} run kv260 --timeout 50s -- sh -c 'mkdir /tmp/held && sleep 0.1 && rmdir /tmp/held && echo alone'"
    crowd = f'for user in alice bob alice bob alice bob; do runuser -l $user -c "{job}" & done; wait'
    assert bare_bench.run(crowd).stdout.split() == ["alone"] * 6


def test_a_users_own_keeper_ends_the_lease_and_exits_when_idle(bare_bench, command):
    def wait_until_unlocked():
        wait_until(lambda: bare_bench.run(IS_LOCKED, "bob", check=False).returncode, "the flock to come free")

    bare_bench.run(f"{command} acquire kv260 && {IS_LOCKED} && {command} renew kv260 --force --ttl 2s", "alice")
    wait_until_unlocked()
    with shell(bare_bench, "alice", f"{command} run kv260 --") as lease:
        pid, runner = lease.ask("echo $$ $PPID").split()
        bare_bench.run(f"kill -9 {runner}")
        wait_until_unlocked()
        assert bare_bench.run(f"ps -o stat= -p {pid}", check=False).stdout.strip()[:1] in ("", "Z")
    with shell(bare_bench, "alice") as rogue:
        rogue.ask(f"exec 3<{BOARD}; echo opened")
        assert "device_in_use" in failure(bare_bench, f"{command} run kv260 -- true")[1]
    wait_until(lambda: bare_bench.run("pgrep -f 'without_roo[t]'", check=False).returncode, "the keeper to end")


def test_beside_an_installed_helper_there_is_never_a_second_ledger(bare_bench, command):
    modules.run(bare_bench, "lease_confine_setup", json.loads(CONFIG) | {"users": ["alice"]})
    assert "helper_unavailable" in failure(bare_bench, f"{command} run kv260 -- true", "bob")[1]
    assert "not_allowed" in failure(bare_bench, f"{command} confine install --user", "carol")[1]
    assert bare_bench.run("ls -A ~carol | grep -E 'config|local'; true").stdout == ""
    assert "mode: kernel" in bare_bench.run(f"{command} run kv260 -- true", "alice").stderr
