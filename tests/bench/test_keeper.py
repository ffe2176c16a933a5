"""The keeper can go at any moment, and no client or slow process holds it up."""

from contextlib import ExitStack

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, rogue_loop, shell, try_open
from plugins.module_utils._benchlease.protocol import limits
from tests.leases import BOARD, KEEPER, OTHER_BOARD, RUN, failure, lease_of, status, waiter

# Connects as often as it is told, does one thing on each connection, says so, and stays.
CLIENTS = """import glob, os, resource, sys
sys.path += glob.glob("/usr/lib/benchlease/*/")
from _benchlease.client.connection import Connection
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
kept = [Connection()._connect() for _ in range(int(sys.argv[1]))]
for one in kept:
    one.setblocking(False)
    try:
        one.send(eval(sys.argv[2]))
    except OSError:
        pass
print("sent", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def bench(lease_bench):
    return lease_bench


def processes_of(bench, user):
    """But for its logins and its systemd."""
    names = bench.run(f"ps -o comm= -U {user}", check=False).stdout.split()
    return sorted(name for name in names if name not in ("sshd-session", "systemd", "(sd-pam)"))


@pytest.mark.parametrize("how", [f"kill -9 {KEEPER}", "systemctl restart benchlease"], ids=["killed", "restarted"])
def test_without_it_no_device_opens_no_command_dies_and_no_waiter_loses_its_place(bench, how):
    bench.run("install -m 666 /dev/null /run/turns")
    with ExitStack() as stack:
        lease, rogue = stack.enter_context(shell(bench, "alice", RUN)), stack.enter_context(shell(bench, "carol"))
        rogue.ask(f"{rogue_loop(BOARD)} & echo started")
        waiters = [stack.enter_context(waiter(bench, "bob", "kv260", f"echo {n} >>/run/turns")) for n in range(3)]
        queue = [entry["id"] for entry in status(bench)["queue"]]
        for _ in range(3):
            bench.run(f"{how}; benchlease status")
        assert [entry["id"] for entry in status(bench)["queue"]] == queue
        assert (lease.ask(open_command(BOARD)), rogue.ask("touch stop; wait")) == (OPENS, "opened 0 times")
        lease.process.communicate("exit 7")
        assert (lease.process.returncode, [process.wait() for process in waiters]) == (7, [0] * 3)
    assert bench.run("cat /run/turns").stdout.split() == ["0", "1", "2"]


def test_the_keeper_runs_without_what_it_never_needs(bench):
    fields = bench.run(f"grep -E '^(CapBnd|Seccomp):' /proc/{KEEPER}/status").stdout.split()
    cap_sys_pacct, cap_sys_admin = (int(fields[1], 16) >> number & 1 for number in (20, 21))
    assert (cap_sys_pacct, cap_sys_admin, fields[3]) == (0, 1, "2")


def test_the_flocks_stay_held_through_a_restart(bench):
    bench.run("benchlease acquire kv260", "alice")
    with shell(bench, "bob") as bob:
        bob.ask(
            "flock /run/lock/benchlease/kv260.lock touch locked & until grep -q -- '->' /proc/locks; do :; done; echo"
        )
        bench.run("for _ in 1 2 3; do systemctl restart benchlease; done; benchlease status")
        assert bob.ask("ls locked 2>&- || echo waits") == "waits"
        bench.run("benchlease release kv260 --force")
        assert bob.ask("wait; ls locked") == "locked"


def test_what_falls_due_while_it_is_down_takes_effect_when_it_is_back(bench):
    with shell(bench, "bob", "benchlease run arty --") as lease:
        runner = lease.ask("echo $PPID")
        bench.run("benchlease acquire kv260 --ttl 2s; systemctl stop benchlease.socket benchlease")
        bench.run(f"kill -9 {runner}; sleep 2")
        assert [try_open(bench, path, "carol") for path in (BOARD, OTHER_BOARD)] == [EPERM, EPERM]
        bench.run("systemctl start benchlease")
        wait_until(lambda: [try_open(bench, x, "carol") for x in (BOARD, OTHER_BOARD)] == [OPENS] * 2, "both to open")


def test_a_release_that_is_sent_again_spares_the_next_holder(bench):
    bench.run("benchlease acquire kv260", "alice")
    script = """import glob, sys
sys.path += glob.glob("/usr/lib/benchlease/*/")
from _benchlease.client.connection import Connection
print(*Connection().exchange(b'release@60 {"protocol": 2, "targets": ["kv260"]}\\n'))"""
    assert '"released": []' in bench.run("python3", stdin=script).stdout
    assert lease_of(bench)["user"] == "alice"


def test_a_waiter_and_a_lease_are_one_process_each(bench):
    with shell(bench, "alice", RUN), waiter(bench, "bob", "kv260"):
        expected = [["benchlease", "sh"], ["benchlease"]]
        wait_until(lambda: [processes_of(bench, user) for user in ("alice", "bob")] == expected, f"only {expected}", 10)
        assert bench.run("pgrep -c 'helper|sudo|keeper'").stdout == "1\n"


@pytest.mark.parametrize(
    "sent",
    ['b""', "os.urandom(200000)", 'b"x" * 200000', """b'log {"protocol": 2, "limit": 1000}\\n' * 5000"""],
    ids=["nothing", "rubbish", "an endless line", "without reading"],
)
def test_a_bad_client_costs_only_itself(bench, sent):
    def memory():
        return int(bench.run(f"awk '/VmRSS/ {{ print $2 }}' /proc/{KEEPER}/status").stdout) << 10

    bench.run("cat >/srv/clients.py; for _ in $(seq 5); do benchlease drain arty; done", stdin=CLIENTS)
    bench.run("cat >/srv/sent", stdin=sent)
    before = memory()
    with shell(bench, "alice") as alice:
        assert alice.ask('exec python3 /srv/clients.py 20 "$(cat /srv/sent)"') == "sent"
        assert bench.run(f"{RUN} echo served", "bob").stdout == "served\n"
        assert memory() - before < 20 << 20


def test_a_users_connections_are_limited(bench):
    bench.run("cat >/srv/clients.py", stdin=CLIENTS)
    with shell(bench, "root") as root:
        assert root.ask(f"exec python3 /srv/clients.py {limits.MAX_CONNECTIONS} 'b\"\"'") == "sent"
        assert f"you have {limits.MAX_CONNECTIONS} connections" in failure(bench, "benchlease status", "root")[1]
        assert bench.run(f"{RUN} echo served", "bob").stdout == "served\n"
    wait_until(lambda: not failure(bench, "benchlease status", "root")[0], "root to be served again")


def test_a_frozen_client_or_helper_holds_up_nobody(bench):
    scope = "/sys/fs/cgroup$(systemctl --user show -P ControlGroup trap.scope)"
    bench.run(f"kill -STOP {KEEPER}")
    with shell(bench, "alice") as alice:
        alice.ask("systemd-run -q --user --scope --unit trap benchlease run arty -- true >/dev/null 2>&1 & echo")
        wait_until(lambda: bench.run("pgrep -x helper", check=False).stdout, "her helper")
        assert alice.ask(f"echo 1 >{scope}/cgroup.freeze; echo $?") == "0"
        bench.run(f"kill -CONT {KEEPER}")
        assert bench.run(f"{RUN} echo served", "bob").stdout == "served\n"
        assert alice.ask(f"echo 0 >{scope}/cgroup.freeze; wait $!; echo $?") == "0"


def test_it_works_where_sudo_logs_input_and_output(bench):
    bench.run("echo 'Defaults log_input, log_output, !compress_io' >/etc/sudoers.d/logged")
    token = bench.run("benchlease acquire arty", "alice").stdout.strip()
    with shell(bench, "alice", RUN) as lease:
        assert (lease.ask(open_command(BOARD)), try_open(bench, BOARD, "bob")) == (OPENS, EPERM)
        with waiter(bench, "bob", "kv260", "echo mine") as bob:
            lease.process.communicate("exit")
            assert bob.communicate()[0] == "mine\n"
    assert bench.run(f"cd /var/log/sudo-io; find -name stdin -size +0 | wc -l; ! grep -r {token}").stdout == "3\n"


def test_a_process_that_cannot_die_holds_up_only_its_own_target(qemu_bench):
    frozen = (
        "truncate -s 8M /run/disk; mke2fs -q /run/disk; mount -o loop /run/disk /mnt; chmod 777 /mnt; fsfreeze -f /mnt"
    )
    qemu_bench.run(frozen)
    try:
        with shell(qemu_bench, "alice", RUN) as lease:
            lease.ask("mkdir /mnt/x <&- >&- 2>&- & until grep -q 'State:.D' /proc/$!/status; do :; done; echo stuck")
            said = failure(qemu_bench, "benchlease release kv260 --force")[1]
        assert ("a killed process of the lease hasn't ended" in said, try_open(qemu_bench, BOARD, "bob")) == (
            True,
            EPERM,
        )
        assert qemu_bench.run("benchlease run arty -- echo served", "bob").stdout == "served\n"
    finally:
        qemu_bench.run("fsfreeze -u /mnt")
    wait_until(lambda: try_open(qemu_bench, BOARD, "bob") == OPENS, "the lease to end")
    qemu_bench.run("umount /mnt")
