"""Each fault ends in a working bench or a clear error, and none opens a leased device to others."""

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, rogue_loop, shell, try_open
from lab.releases import install
from tests.faults import each_kill, make_killable
from tests.leases import BOARD, LEFTOVERS, OTHER_BOARD, RUN, SITE, failure, lease_of, status

HELPER = "/usr/lib/benchlease/helper"
STATE = "/var/lib/benchlease"
LEDGER = f"{STATE}/ledger.sqlite3"
# The board comes back under another number, and the helper is called as udev would.
REPLUG = f"rm {BOARD}; mknod -m 666 {BOARD} c 1 9; {HELPER} reconcile"
SPOIL_A_ROW = f"import sqlite3; sqlite3.connect('{LEDGER}').executescript('UPDATE leases SET terms = user')"


@pytest.fixture
def bench(bare_bench):
    """Of the test's own, since it gets damaged."""
    targets = SITE["lease_confine_targets"] | {"third": {"devices": ["/dev/lab/third"]}}
    assert "mode: kernel" in install(bare_bench, {"users": ["alice", "bob"], "targets": targets})
    return bare_bench


@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        (":", "run arty -- true", ":"),
        (":", "acquire arty --token-file t", "test -e t && benchlease release --token-file t; rm t"),
        ("benchlease acquire arty --token-file t", "run --token-file t -- true", "benchlease release arty --force"),
        ("benchlease acquire arty", "release arty --force", "benchlease release arty --force"),
    ],
    ids=["run", "acquire", "enter", "release"],
)
@pytest.mark.long
def test_the_keeper_is_killed_at_each_step(bench, before, command, after):
    make_killable(bench, "/usr/lib/benchlease/keeper")
    bench.run("systemctl restart benchlease")
    bench.run("benchlease acquire kv260", "alice")
    others = f"{LEFTOVERS} 2>&- | wc -l"  # The one that stays is the slice of alice's lease.
    with shell(bench, "root") as root, shell(bench, "bob") as bob, shell(bench, "carol") as rogue:
        rogue.ask(f"{rogue_loop(BOARD)} & echo started")
        bob.ask(f"{before} >/dev/null 2>&1; echo")
        for step in each_kill(root):
            said = bob.ask(f'echo $(benchlease {command} 2>&1 >/dev/null; echo "status $?")')
            assert said.endswith("status 0"), (step, said)
            bob.ask(f"({after}) >/dev/null 2>&1; echo")
            assert bob.ask(open_command(OTHER_BOARD)) == OPENS, step
            wait_until(lambda: root.ask(others) == "1", f"all traces of step {step} to go", 20)
            bob.ask(f"{before} >/dev/null 2>&1; echo")
        assert step > 3
        assert rogue.ask("touch stop; wait") == "opened 0 times"


def test_on_a_full_disk_the_guard_still_follows_the_lease(bench):
    bench.run(f"cp {LEDGER} /root; mount -t tmpfs -o size=1m,mode=700 none {STATE}; cp ledger.sqlite3 {STATE}")
    bench.run("benchlease acquire kv260", "alice")
    with shell(bench, "alice", "benchlease run arty --"):  # Its end can't be written, so every reconcile will fail.
        bench.run(f"cat /dev/zero >{STATE}/filler; true")
    for command in ("benchlease release kv260 --force", "benchlease acquire cable1"):
        said = failure(bench, command)[1]
        assert ("disk is full [ledger_error]" in said, "Make room" in said) == (True, True), said
    assert "ledger_error" in failure(bench, REPLUG, "root")[1]
    assert try_open(bench, BOARD, "bob") == EPERM

    bench.run(f"rm {STATE}/filler")
    wait_until(lambda: try_open(bench, OTHER_BOARD, "bob") == OPENS, "the keeper to end the run's lease")
    assert (lease_of(bench)["user"], try_open(bench, BOARD, "bob")) == ("alice", EPERM)
    bench.run("benchlease release kv260 --force", "alice")
    assert try_open(bench, BOARD, "bob") == OPENS


@pytest.mark.parametrize(
    ("damage", "reboots"),
    [
        (f": >{LEDGER}", False),
        (f"yes | head -c 9000 | dd of={LEDGER} conv=notrunc", True),
        (f"yes | head -c 30000 | dd of={LEDGER} conv=notrunc bs=4096 seek=1", False),
        (f'python3 -c "{SPOIL_A_ROW}"', False),
    ],
    ids=["emptied", "header", "pages", "a row"],
)
def test_a_damaged_ledger_closes_every_target_until_it_is_moved_away(bench, damage, reboots):
    with shell(bench, "alice", RUN) as lease:
        bench.run(damage)
        said = failure(bench, "benchlease status", "bob")[1]
        assert (LEDGER in said, "moves the file away" in said) == (True, True), said
        assert (lease.ask(open_command(BOARD)), try_open(bench, BOARD, "bob")) == (OPENS, EPERM)
        failure(bench, REPLUG, "root")
        assert try_open(bench, BOARD, "bob") == EPERM
    if reboots:
        bench.reboot()
    assert [try_open(bench, path, "bob") for path in (BOARD, OTHER_BOARD)] == [EPERM, EPERM]
    bench.run(f"mv {LEDGER} /root")
    opened = bench.run(f"{RUN} sh && {open_command(BOARD)}", "bob", stdin=open_command(BOARD))
    assert opened.stdout.split() == [OPENS] * 2


def test_with_a_damaged_configuration_the_guard_still_follows_the_lease(bench):
    bench.run("benchlease acquire kv260", "alice")
    bench.run("echo { >/etc/benchlease/config.json")
    assert "[invalid_config]" in failure(bench, REPLUG, "root")[1]
    assert ("[invalid_config]" in failure(bench, "benchlease status")[1], try_open(bench, BOARD, "bob")) == (
        True,
        EPERM,
    )


def test_without_its_socket_a_command_says_so(bench):
    bench.run("systemctl stop benchlease.socket")
    assert "nothing listens on its socket [keeper_failed]" in failure(bench, "benchlease status")[1]


def test_the_keeper_goes_on_with_a_new_ledger(bench):
    bench.run("benchlease acquire kv260", "alice")
    bench.run(f"mv {LEDGER} /root")
    bench.run("benchlease acquire arty", "bob")
    assert try_open(bench, OTHER_BOARD, "alice") == EPERM
    bench.run("benchlease renew arty --force --ttl 2s", "bob")
    wait_until(lambda: try_open(bench, OTHER_BOARD, "alice") == OPENS, "the keeper to end the lease")


def test_a_full_guard_refuses_the_new_lease_and_keeps_the_old(bench):
    # As it takes 16,384 nodes to fill the real ones.
    bench.run("sed -i 's/16384/2/' /usr/lib/benchlease/*/_benchlease/guard/program.py; rm /sys/fs/bpf/benchlease")
    bench.run("rm /run/docker.sock /run/podman/podman.sock; systemctl restart benchlease")  # So leases get no slice.
    bench.run("benchlease acquire arty --token-file t", "bob")
    with shell(bench, "alice", RUN) as lease:
        said = failure(bench, "benchlease run --token-file t -- true", "bob")[1]
        assert "4 members, and has room for 2 [guard_full]" in said
        assert (lease.ask(open_command(BOARD)), status(bench)["mode"]) == (OPENS, "kernel")

    bench.run("mknod -m 666 /dev/lab/third c 1 9; benchlease acquire kv260")
    assert "3 nodes, and has room for 2 [guard_full]" in failure(bench, "benchlease acquire third")[1]
    assert [try_open(bench, path, "carol") for path in (BOARD, OTHER_BOARD, "/dev/lab/third")] == [EPERM, EPERM, OPENS]
    bench.run("benchlease release kv260 --force; benchlease acquire third")


def test_a_clock_that_jumps_neither_ends_nor_stretches_a_lease(qemu_bench):
    def minutes_left():
        return int(lease_of(qemu_bench)["summary"].rpartition(", ")[2].partition("m")[0])

    qemu_bench.run("benchlease acquire kv260 --ttl 30m", "alice")
    for jump in ("+2 days", "-4 days"):
        qemu_bench.run(f"date -s '{jump}'")
        assert (27 <= minutes_left() <= 30, try_open(qemu_bench, BOARD, "bob")) == (True, EPERM)
    qemu_bench.run("runuser -u alice -- benchlease renew kv260 --force --ttl 5s; date -s '-1 day'")
    wait_until(lambda: try_open(qemu_bench, BOARD, "bob") == OPENS, "the keeper to end the lease")
    qemu_bench.run("date -s '+3 days'")
