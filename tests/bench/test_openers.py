"""Each way in which a stranger can have a device or a port before a lease begins."""

import shlex
import subprocess
import threading
from contextlib import contextmanager

import pytest

from lab.probes import shell
from plugins.module_utils._benchlease.hardware import patience
from plugins.module_utils._benchlease.hardware.openers import unit_of
from tests.leases import BOARD, RUN, configured, failure

MAPPABLE = "/dev/lab/gpu0"
TARGETS = {"kv260": {"devices": [BOARD, MAPPABLE], "ports": [3121]}}
PRELUDE = f"""
import ctypes, mmap, os, socket, sys, threading, time
BOARD, libc = {BOARD!r}, ctypes.CDLL(None)

def stay():
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        exec(line, globals())
        print("done", flush=True)
    os._exit(0)

def stay_without_main_thread():
    def outlive():
        while ") Z " not in open("/proc/self/stat").read():
            time.sleep(0.001)
        stay()
    threading.Thread(target=outlive).start()
    libc.pthread_exit(None)

def map_and_close(path):
    file = os.open(path, os.O_RDONLY)
    assert libc.mmap(None, ctypes.c_size_t(4096), mmap.PROT_READ, mmap.MAP_PRIVATE, file, ctypes.c_long(0)) != -1
    os.close(file)

def tcp(family=socket.AF_INET):
    one = socket.socket(family)
    one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Earlier tests leave connections in TIME_WAIT.
    return one

def in_thread_with_own_descriptors(path):
    def hold():
        assert libc.unshare(0x400) == 0
        os.open(path, os.O_RDONLY)
        opened.set()
        threading.Event().wait()
    opened = threading.Event()
    threading.Thread(target=hold).start()
    opened.wait()
"""
# Mounts a file system with one file, whose attributes are never fresh. It answers until `answers` is false.
FUSE = """
import struct
os.makedirs("/srv/fuse"); os.mknod("/srv/fuse.node", 0o20600, os.makedev(10, 229))
channel, answers = os.open("/srv/fuse.node", os.O_RDWR), True
options = f"fd={channel},rootmode=40000,user_id=0,group_id=0,allow_other"
assert libc.mount(b"mute", b"/srv/fuse", b"fuse", 0, options.encode()) == 0
attributes = struct.pack("6Q10I", 2, 4096, 0, 0, 0, 0, 0, 0, 0, 0o100644, 1, 0, 0, 0, 0, 0)
LOOKUP, GETATTR, OPEN, FLUSH, INIT = 1, 3, 14, 25, 26
replies = {
    INIT: struct.pack("II56x", 7, 31), LOOKUP: struct.pack("Q32x", 2) + attributes, GETATTR: bytes(16) + attributes,
    OPEN: bytes(16), FLUSH: b"",
}
def serve():
    while True:
        _, operation, unique = struct.unpack_from("IIQ", os.read(channel, 1 << 20))
        if answers:
            reply = replies.get(operation, b"")
            os.write(channel, struct.pack("IiQ", 16 + len(reply), 0 if operation in replies else -38, unique) + reply)
threading.Thread(target=serve).start()
"""
SERVER = "server = socket.create_server(('', 3121), family=socket.AF_INET6, dualstack_ipv6=True)"


@pytest.fixture(scope="module", autouse=True)
def targets(bench):
    bench.run("ip address replace 192.0.2.1/32 dev lo")
    with configured(bench, targets=TARGETS):
        yield


class Stranger:
    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())

    def do(self, code):
        print(code, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@contextmanager
def stranger(bench, code, user="bob", through=""):
    """A Python that has run the code. After the block, it has ended."""
    script = shlex.quote(f"{PRELUDE}\n{code}\nstay()")
    login, pipe = bench.ssh_command(f"{through} python3 -c {script}", user), subprocess.PIPE
    with subprocess.Popen(login, stdin=pipe, stdout=pipe, text=True) as process:
        yield Stranger(process)


def refusal(bench):
    code, said = failure(bench, f"{RUN} true")
    assert (code, "[device_in_use]" in said) == (75, True), said
    return said


def is_granted(bench):
    return failure(bench, f"{RUN} true")[0] == 0


@pytest.mark.parametrize(
    ("code", "has"),
    [
        pytest.param("in_thread_with_own_descriptors(BOARD)", BOARD, id="a thread's own descriptors"),
        pytest.param("file = open(BOARD); stay_without_main_thread()", BOARD, id="no main thread"),
        pytest.param(f"map_and_close({MAPPABLE!r})", MAPPABLE, id="a mapping"),
        pytest.param(f"map_and_close({MAPPABLE!r}); stay_without_main_thread()", MAPPABLE, id="mapped, no main thread"),
        pytest.param("one = tcp(); one.bind(('127.0.0.1', 3121))", "port 3121", id="bound"),
        pytest.param("one = tcp(socket.AF_INET6); one.bind(('::', 3121))", "port 3121", id="bound, IPv6"),
    ],
)
def test_a_stranger_is_in_the_way_until_it_has_gone(bench, code, has):
    with stranger(bench, code) as bob:
        for _ in range(2):  # It hasn't run since the first search.
            assert f"python3 (pid {bob.pid}, bob) has {has} open" in refusal(bench)
    assert is_granted(bench)


def test_a_node_that_was_deleted_and_made_again(bench):
    with stranger(bench, "file = open(BOARD)") as bob:
        bench.run(f"mknod -m 666 {BOARD}.new c 1 7; mv {BOARD}.new {BOARD}")
        assert f"(pid {bob.pid}, bob) has {BOARD} (deleted) open" in refusal(bench)
    assert is_granted(bench)


def test_a_descriptor_on_a_device_that_has_gone_is_harmless(bench):
    # Each mount of devpts has the same numbers, so this terminal's passes to another, as an unplugged cable's does.
    bench.run("mkdir -p /srv/pts; mount -t devpts -o ptmxmode=666 devpts /srv/pts; mknod /dev/lab/heir c 136 0")
    terminal = "master = os.open('/srv/pts/ptmx', os.O_RDWR); libc.unlockpt(master); os.open('/srv/pts/0', os.O_NOCTTY)"
    with stranger(bench, terminal) as bob:
        bench.run("mv /dev/lab/gpu0 /dev/lab/aside; mv /dev/lab/heir /dev/lab/gpu0; benchlease confine setup")
        try:
            assert f"(pid {bob.pid}, bob) has /srv/pts/0 open" in refusal(bench)
            bob.do("os.close(master)")
            assert is_granted(bench)
        finally:
            bench.run("mv /dev/lab/aside /dev/lab/gpu0; benchlease confine setup")


def test_a_node_outside_dev_with_a_name_that_is_not_text(bench):
    bench.run(r"mknod -m 666 /srv/$(printf 'a\033\377') c 1 7")
    with stranger(bench, r"file = open(b'/srv/a\033\377')") as bob:
        assert rf"(pid {bob.pid}, bob) has /srv/a\x1b\udcff open" in refusal(bench)
    assert is_granted(bench)


def test_a_node_whose_path_is_too_long_to_tell(bench):
    descend = "os.chdir('/srv')\nfor _ in range(20): os.mkdir('x' * 250); os.chdir('x' * 250)"
    with stranger(bench, f"{descend}\nos.mknod('n', 0o20600, os.makedev(1, 7)); file = open('n')", "root") as root:
        assert f"(pid {root.pid}, root) has device 1:7 open" in refusal(bench)


def test_a_node_under_another_name_in_a_container(bench):
    with shell(bench, "root", f"docker run --rm -i --network none --device {BOARD}:/board lab/busybox") as container:
        container.ask("exec 3</board; echo opened")
        assert "root) has /board open" in refusal(bench)
    assert is_granted(bench)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "192.0.2.1"])
def test_both_ends_of_a_connection_whose_server_no_longer_listens(bench, address):
    with (
        stranger(bench, SERVER, "carol") as carol,
        stranger(bench, f"client = socket.create_connection(({address!r}, 3121))") as bob,
    ):
        carol.do("accepted = server.accept()[0]; server.close()")
        said = refusal(bench)
        assert f"(pid {carol.pid}, carol) has port 3121" in said
        assert f"(pid {bob.pid}, bob) has a connection to port 3121" in said
        carol.do("accepted.close()")  # The client's end can reach no later server.
        assert is_granted(bench)


def test_a_containers_own_ports_are_harmless_but_not_its_connection_to_the_benchs(bench):
    own = f"{SERVER}; client = socket.create_connection(('127.0.0.1', 3121))"
    network = "ip netns add other; ip link add outer type veth peer inner netns other; ip link set outer up"
    inside = "link set lo up\nlink set inner up\naddress add 198.51.100.2/24 dev inner\n"
    bench.run(f"{network}; ip address add 198.51.100.1/24 dev outer; ip -n other -batch -", stdin=inside)
    with stranger(bench, own, "root", "ip netns exec other") as contained:
        assert is_granted(bench)
        with stranger(bench, SERVER):
            contained.do("outward = socket.create_connection(('198.51.100.1', 3121))")
            assert f"(pid {contained.pid}, root) has a connection to port 3121" in refusal(bench)


def test_what_cannot_reach_the_target_is_harmless_until_it_can(bench):
    harmless = """name = os.open(BOARD, os.O_PATH); shared = mmap.mmap(-1, 4096)
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(('', 3121))
other = socket.create_server(('', 3122)); client = socket.create_connection(('127.0.0.1', 3122))
unbound = tcp()"""
    with stranger(bench, harmless) as bob:
        assert is_granted(bench)
        bob.do("unbound.bind(('', 3121))")
        assert f"(pid {bob.pid}, bob) has port 3121" in refusal(bench)


def test_a_file_server_that_never_answers_holds_up_no_lease(bench):
    with (
        stranger(bench, FUSE, "root") as server,
        stranger(bench, "file = os.open('/srv/fuse/a', os.O_RDONLY); map_and_close('/srv/fuse/a')") as bob,
    ):
        try:
            server.do("answers = False")
            assert is_granted(bench)
            bob.do("board = open(BOARD)")
            assert f"(pid {bob.pid}, bob) has {BOARD} open" in refusal(bench)
        finally:
            server.process.stdin.close()  # Or bob's process could never close its file.


def test_a_process_without_its_main_thread_is_evicted(bench):
    with stranger(bench, "file = open(BOARD); stay_without_main_thread()", "alice") as own:
        assert f"evicted: python3 (pid {own.pid}" in bench.run("benchlease run kv260 --evict -- true", "alice").stderr
        assert own.process.wait() != 0


def test_a_service_is_named_with_its_unit(bench):
    with stranger(bench, "file = open(BOARD)", "root", "systemd-run -q --pipe --wait --unit prober") as service:
        assert f"python3 (pid {service.pid}, root, prober.service) has {BOARD} open" in refusal(bench)


@pytest.mark.parametrize(
    ("path", "unit", "is_system_service"),
    [
        ("/system.slice/ModemManager.service", "ModemManager.service", True),
        ("/system.slice/system-getty.slice/getty@ttyUSB0.service/worker", "getty@ttyUSB0.service", True),
        ("/system.slice/docker-1.scope", "docker-1.scope", False),
        ("/system.slice/docker-1.scope/system.slice/ssh.service", "ssh.service", False),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/\x1b.service", r"\x1b.service", False),
        ("/lxc/one", "", False),
        ("", "", False),
    ],
)
def test_the_unit_of_a_cgroup(path, unit, is_system_service):
    assert unit_of(path) == (unit, is_system_service)


def test_a_job_that_is_stuck_holds_up_no_other_and_is_not_started_again(monkeypatch):
    monkeypatch.setattr(patience, "PATIENCE_TICKS", 2)
    release, other_ran, starts = threading.Event(), threading.Event(), []
    stuck = {(1, "stuck"): lambda: (starts.append(1), release.wait())}
    try:
        assert (1, "stuck") in patience.run(stuck | {(2, "other"): other_ran.set})
        assert other_ran.wait(60)
        assert (patience.run(stuck), starts) == ({(1, "stuck")}, [1])
    finally:
        release.set()
