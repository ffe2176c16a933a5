"""Root works through nothing that a user controls, and what a user does to one lease leaves the others alone."""

import pytest

from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, OTHER_BOARD, RUN, configured, failure, lease_of, status, waiter

DELEGATED = "systemd-run -q --user --scope -p Delegate=yes"
# Goes down into new cgroups until their path has so many bytes, and then runs a command.
DEEP = """import os, sys
path = "/sys/fs/cgroup" + open("/proc/self/cgroup").read().rpartition("0::")[2].strip()
os.chdir(path)
left = int(sys.argv[1]) - len(path)
while left:
    name = "x" * (left - 1 if left <= 250 else 200)
    os.mkdir(name)
    os.chdir(name)
    left -= len(name) + 1
os.write(os.open("cgroup.procs", os.O_WRONLY), b"0")
os.chdir("/")
os.execvp(sys.argv[2], sys.argv[2:])
"""
# Runs `benchlease run` so that, once sudo has started the helper that is to hide cables, the command has mounts of its
# own user's making. A set-uid program trusts whatever is mounted there.
WITH_OWN_MOUNTS = """import ctypes, glob, os, sys
sys.path.append(max(glob.glob("/usr/lib/benchlease/*/"), key=os.path.getmtime))
from _benchlease.cli.command import main

def write(path, text):
    with open(path, "w") as file:
        file.write(text)

def on_call(frame, event, _):
    if event == "call" and frame.f_code.co_name == "hide_cables":
        uid, gid = os.getuid(), os.getgid()
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
        write("/proc/self/uid_map", f"{uid} {uid} 1")
        write("/proc/self/setgroups", "deny")
        write("/proc/self/gid_map", f"{gid} {gid} 1")
        assert ctypes.CDLL(None).mount(b"none", b"/etc/sudoers.d", b"tmpfs", 0, None) == 0

sys.setprofile(on_call)
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def bench(lease_bench):
    lease_bench.run("cat >/srv/deep.py", stdin=DEEP)
    return lease_bench


def deep(length):
    return f"{DELEGATED} python3 /srv/deep.py {length}"


def others_are_served(bench):
    with shell(bench, "bob", "benchlease run arty --") as lease:
        assert (lease.ask(open_command(OTHER_BOARD)), try_open(bench, OTHER_BOARD, "alice")) == (OPENS, EPERM)
    assert try_open(bench, OTHER_BOARD, "alice") == OPENS


def test_a_cgroups_long_path_costs_only_its_caller(bench):
    with shell(bench, "alice", deep(4070)) as alice:
        said = [alice.ask(f"echo $({RUN} true 2>&1)")]
        others_are_served(bench)
    said += [failure(bench, f"{deep(length)} {RUN} true")[1] for length in (2049, 4090, 5000)]
    assert all("longer than 2048 bytes [invalid_request]" in refusal for refusal in said), said
    assert bench.run(f"{deep(2048)} {RUN} sh", "alice", stdin=open_command(BOARD)).stdout.strip() == OPENS
    assert lease_of(bench) is None


def test_a_long_path_hides_no_opener(bench):
    with shell(bench, "alice", deep(5000)) as rogue:
        rogue.ask(f"exec 3<{BOARD}; echo opened")
        assert "device_in_use" in failure(bench, f"{RUN} true", "bob")[1]
    bench.run(f"{RUN} true", "bob")


def test_a_lease_ends_though_it_has_cgroups_with_long_paths(bench):
    bench.run(f"{RUN} python3 /srv/deep.py 5000 true")
    assert (lease_of(bench), try_open(bench, BOARD, "bob")) == (None, OPENS)


def test_a_lease_that_cannot_be_ended_stays_guarded_and_holds_up_no_other(bench):
    with configured(bench, grace=0), shell(bench, "alice", RUN) as lease:
        stubborn = "trap '' TERM; sleep 600 >&- 2>&- &"
        directory = "/sys/fs/cgroup" + lease.ask(f"{stubborn} sed -n 's/^0:://p' /proc/self/cgroup")
        bench.run(f"mount --bind -o ro {directory} {directory}")
    others_are_served(bench)
    assert "Read-only file system" in failure(bench, "benchlease release kv260 --force")[1]
    bench.run("benchlease acquire arty --ttl 2s", "alice")
    assert bench.run("benchlease run arty --timeout 30s -- echo granted", "bob").stdout == "granted\n"
    assert (status(bench)["mode"], try_open(bench, BOARD, "bob")) == ("kernel", EPERM)
    with waiter(bench, "bob", "kv260") as next_one:
        bench.run(f"umount {directory}")
        assert next_one.wait() == 0
    wait_until(lambda: try_open(bench, BOARD, "bob") == OPENS, "the board to open again")


def test_root_imports_nothing_from_a_users_directory(bench):
    site = bench.run("python3 -c 'import site; print(site.getsitepackages()[0])'").stdout.strip()
    bench.run(f"mkdir -p {site}; chown alice {site}")
    bench.run(f"cd {site}; echo 'print(\"planted\")' | tee yaml.py jmespath.py", "alice")
    said = bench.run("echo 'users: bob' >b.yml; benchlease confine install --config b.yml --query mode", check=False)
    assert (site[:11], said.stdout) == ("/usr/local/", "kernel\n")


def test_root_stays_out_of_mounts_that_a_user_has_made(qemu_bench):
    qemu_bench.run("cat >/srv/own_mounts.py", stdin=WITH_OWN_MOUNTS)
    look = "sh -c 'ls /etc/sudoers.d | wc -l; stat -c %u /usr/bin/sudo'"
    done = qemu_bench.run(f"env -u SSH_CONNECTION python3 /srv/own_mounts.py run cable1 -- {look}", "alice")
    # Where her mounts are in force, sudo must be nobody's, as it is in her user namespace, and not root's.
    assert (done.stdout.split(), "stay in sight" in done.stderr) == (["0", "65534"], True)


def test_a_command_runs_once_though_a_signal_cannot_be_passed_on_to_it(qemu_bench):
    qemu_bench.run("install -m 4755 /usr/bin/setpriv /srv/setpriv")
    becomes_carol = "sh -c 'echo $PPID; exec /srv/setpriv --reuid carol sh -c \"echo changed; read _; echo ended\"'"
    with shell(qemu_bench, "alice") as login:
        stand_in = login.ask(f"exec benchlease run cable1 -- {becomes_carol}")
        assert login.process.stdout.readline() == "changed\n"
        pending = f"grep -q '^ShdPnd.*[1-9]' /proc/{stand_in}/status"
        qemu_bench.run(f"rm /srv/setpriv; kill -USR1 {stand_in}; while {pending}; do sleep 0.05; done")
        assert login.process.communicate("\n")[0] == "ended\n"
        assert login.process.returncode == 0
