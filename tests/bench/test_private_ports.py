"""What a lease binds on a debugger's port is its own."""

import json
import os
import socket
import subprocess

import pytest

from lab.host import COMMAND
from lab.image import cached_image
from lab.probes import EPERM, shell
from tests.leases import BOARD, KEEPER, OTHER_BOARD, RUN, configured, through_ssh

RUN_OTHER = "benchlease run arty --"
REFUSED, IN_USE = "Connection refused", "Address already in use"
# `serve WORD PORT ADDRESS...` leaves a server behind that says WORD, and prints the port that getsockname gives.
# An address that ends in ! gets IPV6_V6ONLY. `connect` and `bind` print what each address gives.
NET = """
import os, select, socket, sys

def opened(address):
    one = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    one.settimeout(20)
    one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if address.endswith("!"):
        one.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    return one

def connect(port, address):
    with opened(address) as one:
        one.connect((address, int(port)))
        assert int(port) > 60000 or one.getpeername()[1] == int(port)
        return one.recv(99).decode()

def bind(port, address):
    with opened(address) as one:
        one.bind((address, int(port)))
        return "bound"

def serve(word, port, *addresses):
    servers = list(map(opened, addresses))
    for server, address in zip(servers, addresses):
        server.bind((address.rstrip("!"), int(port)))
    for server in servers:
        server.listen()
    if pid := os.fork():
        with open(f"/tmp/server-{word}", "w") as file:
            print(pid, file=file)
        return str(*{server.getsockname()[1] for server in servers})
    os.closerange(0, 3)
    while True:
        for server in select.select(servers, [], [])[0]:
            with server.accept()[0] as client:
                client.send(word.encode())
                client.recv(1)

def attempt(verb, *words):
    try:
        return globals()[verb](*words)
    except OSError as error:
        return error.strerror

verb, first, *rest = sys.argv[1:]
print(attempt(verb, first, *rest) if verb == "serve" else ",".join(attempt(verb, first, one) for one in rest))
"""
LOCAL = "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1 192.0.2.1 ::ffff:192.0.2.1 2001:db8::1"


@pytest.fixture
def net(bench, no_lease_is_left):
    own = "ip address replace 192.0.2.1/32 dev lo; ip address replace 2001:db8::1/128 dev lo"
    bench.run(f"cat >/srv/net; {own}", stdin=NET)
    yield
    is_running = "grep -qs /srv/net /proc/$pid/cmdline"
    bench.run(f"for pid in $(cat /tmp/server-*); do {is_running} && kill $pid; done; rm -f /tmp/server-*")


def command(words):
    return f"python3 -IS /srv/net {words} 2>&1"


def net_in(login, words):
    return login.ask(command(words)).split(",")


def spare_port(login, word):
    """Where the server really listens."""
    return login.ask(f"ss -Hltnp | grep -m1 pid=$(cat /tmp/server-{word}), | awk '{{print $4}}'").rpartition(":")[2]


def stop(login, word):
    login.ask(f"p=$(cat /tmp/server-{word}); kill $p; while grep -qs 'State:.[^Z]' /proc/$p/status; do :; done; echo")


def denials(bench):
    return json.loads(bench.run("benchlease why --json", "bob").stdout)["denials"]


def test_two_leases_serve_one_port_and_nobody_else_gets_in(bench, net):
    with shell(bench, "alice", RUN) as alice, shell(bench, "bob", RUN_OTHER) as bob, shell(bench, "carol") as carol:
        assert net_in(alice, "serve alice 4444 ::") == ["4444"]
        assert net_in(bob, "connect 4444 127.0.0.1") == [REFUSED]
        assert net_in(bob, "serve bob 4444 ::! 0.0.0.0") == ["4444"]
        assert net_in(alice, f"connect 4444 {LOCAL}") == ["alice"] * 9
        assert net_in(bob, f"connect 4444 {LOCAL}") == ["bob"] * 9
        assert net_in(bob, "bind 4444 127.0.0.1") == [IN_USE]

        assert net_in(carol, f"connect 4444 {LOCAL}") == [REFUSED] * 9
        latest = denials(bench)[0]
        assert (latest["user"], latest["path"], latest["target"]) == ("carol", "port 4444", "arty")
        assert "private to the lease of bob" in latest["cause"]

        spare = spare_port(alice, "alice")
        assert net_in(bob, f"connect {spare} {LOCAL}") == [EPERM] * 9
        assert net_in(carol, f"bind {spare} 0.0.0.0 ::1") == [EPERM] * 2


def openocd(setup, port):
    """With its default ports. Prints one line, when it listens on this one or has ended."""
    start = f"openocd -c '{setup}' -c 'proc jtag_init {{}} {{}}' >log 2>&1 </dev/null"
    is_up = f"grep -om1 -E 'Listening on port {port}|^ended' log"
    return f": >log; ({start}; echo ended >>log) & until {is_up}; do sleep 0.02; done"


def simulated(board):
    cpu = "jtag newtap x tap -irlen 5; target create x.cpu mips_m4k -chain-position x.tap"
    return f"adapter driver dummy; {cpu}; proc board {{}} {{echo board:{board}}}"


def test_openocd_and_gdb_work_in_two_leases_at_once(bench, no_lease_is_left):
    gdb = "gdb-multiarch -nx -batch -ex 'set tcp auto-retry off' -ex 'target extended-remote localhost:3333'"
    ask_board = f"echo $({gdb} -ex 'monitor board' 2>&1 | grep -oE 'board:.*|{REFUSED}')"
    with shell(bench, "alice", RUN) as alice, shell(bench, "bob", RUN_OTHER) as bob:
        for lease, board in ((alice, "kv260"), (bob, "arty")):
            assert lease.ask(openocd(simulated(board), 3333)) == "Listening on port 3333"
        assert [alice.ask(ask_board), bob.ask(ask_board)] == ["board:kv260", "board:arty"]
        assert bench.run(ask_board, "alice").stdout.strip() == REFUSED
        assert "benchlease run --join kv260" in denials(bench)[0]["advice"]


def test_a_gdb_elsewhere_reaches_the_leased_openocd_through_forward(bench, no_lease_is_left):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = f"{openocd(simulated('kv260'), 3333)}; cat"
    command = [*COMMAND, "run", "kv260", "--host", bench.name, "--forward", f"{port}:3333", "--", "sh", "-c", script]
    login = os.environ | {"BENCHLEASE_SSH": f"ssh -F {bench.ssh_config} -l alice"}
    with subprocess.Popen(command, env=login, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"Listening on port 3333\n"
        # The lab's own gdb, on this machine's network.
        gdb = ["chroot", cached_image(bench.suite).rootfs, "gdb-multiarch", "-nx", "-batch"]
        steps = ["-ex", f"target extended-remote 127.0.0.1:{port}", "-ex", "monitor board"]
        assert "board:kv260" in subprocess.run([*gdb, *steps], capture_output=True, text=True, check=False).stderr


def test_the_benchs_own_service_is_reached_until_the_lease_has_one_and_is_in_nobodys_way(bench, net):
    with shell(bench, "carol") as carol, shell(bench, "alice", RUN) as alice:
        assert net_in(carol, "serve grafana 3000 ::") == ["3000"]
        assert net_in(alice, "connect 3000 127.0.0.1 ::1") == ["grafana"] * 2
        assert net_in(alice, "serve debugger 3000 127.0.0.1") == ["3000"]
        assert net_in(alice, "connect 3000 127.0.0.1 ::1") == ["debugger", REFUSED]
        stop(carol, "grafana")
        assert net_in(carol, "serve grafana 3000 ::") == ["3000"]
        assert net_in(carol, "connect 3000 127.0.0.1 ::1") == ["grafana"] * 2
        stop(alice, "debugger")
        assert net_in(alice, "connect 3000 127.0.0.1") == ["grafana"]

        assert net_in(alice, "serve ordinary 3006 127.0.0.1") == ["3006"]
        assert net_in(carol, "connect 3006 127.0.0.1") == ["ordinary"]
        assert net_in(carol, "bind 62200 0.0.0.0") + net_in(carol, "bind 63200 0.0.0.0") == [EPERM, "bound"]


def test_inner_joined_and_guests_runs_reach_the_server(bench, net):
    def net_through(run, words, user="alice"):
        return bench.run(f"{run} {command(words)}", user).stdout.splitlines()[-1]

    join = "benchlease run --join kv260 --"
    with shell(bench, "alice", RUN) as outer:
        assert net_in(outer, "serve outer 3333 127.0.0.1") == ["3333"]
        assert net_through(join, "connect 3333 127.0.0.1") == "outer"
        assert outer.ask("benchlease share bob >/dev/null 2>&1; echo $?") == "0"
        assert net_through(join, "connect 3333 127.0.0.1", "bob") == "outer"
        with shell(bench, "alice", f"{join} {RUN_OTHER}") as inner:
            assert net_in(inner, "connect 3333 127.0.0.1") == ["outer"]
            assert net_in(inner, "serve inner 3333 127.0.0.1") == ["3333"]
            assert [net_in(one, "connect 3333 127.0.0.1") for one in (inner, outer)] == [["inner"], ["outer"]]


def test_another_network_has_its_own_ports_and_no_way_in(bench, net):
    link = "ip netns add far; ip link add near type veth peer far netns far; ip address add 198.51.100.1/24 dev near"
    far = "ip -n far address add 198.51.100.2/24 dev far; ip -n far link set far up; ip -n far link set lo up"
    bench.run(f"set -e; {link}; {far}; ip link set near up")
    with shell(bench, "root", RUN) as lease, shell(bench, "root", "ip netns exec far") as outsider:
        assert net_in(lease, "serve near 3121 0.0.0.0") + net_in(lease, "serve open 3122 0.0.0.0") == ["3121", "3122"]
        assert net_in(lease, "connect 3121 198.51.100.1") == ["near"]
        ports = (3121, spare_port(lease, "near"), 3122)
        assert [net_in(outsider, f"connect {port} 198.51.100.1")[0] for port in ports] == [REFUSED, REFUSED, "open"]

        assert lease.ask(f"ip netns exec far {command('serve far 3121 0.0.0.0')}") == "3121"
        assert net_in(outsider, "connect 3121 127.0.0.1") + net_in(lease, "connect 3121 198.51.100.2") == ["far"] * 2
    bench.run("ip link delete near; ip netns delete far")


def test_a_server_stays_private_through_a_killed_keeper_and_a_new_guard(bench, net):
    with shell(bench, "alice", RUN) as alice, shell(bench, "bob") as bob:
        net_in(alice, "serve alice 3333 ::")
        spare = spare_port(alice, "alice")
        for fault in (f"rm /sys/fs/bpf/benchlease; kill -9 {KEEPER}", "rm /sys/fs/bpf/benchlease*"):
            bench.run(f"{fault}; benchlease status")
            assert net_in(alice, "connect 3333 127.0.0.1") == ["alice"]
            assert net_in(bob, f"connect {spare} 127.0.0.1") == [EPERM]


def test_what_was_admitted_stays_closed_after_the_lease_until_it_restarts(bench, net):
    with shell(bench, "alice") as login, shell(bench, "bob") as bob:
        login.ask("(benchlease acquire kv260 --token-file t; benchlease admit --token-file t --login) >&2; echo")
        net_in(login, "serve left 3333 ::")
        spare = spare_port(login, "left")
        assert net_in(login, "connect 3333 ::1") == ["left"]
        login.ask("benchlease release --token-file t >&2; rm -f t; echo")
        assert net_in(bob, f"connect {spare} ::1") + net_in(bob, "connect 3333 ::1") == [EPERM, REFUSED]
        assert "restart that" in denials(bench)[0]["advice"]
        stop(login, "left")
        assert net_in(login, "serve again 3333 ::") + net_in(bob, "connect 3333 ::1") == ["3333", "again"]


def test_a_spare_port_is_free_again_after_its_lease(bench, net):
    with shell(bench, "alice", RUN) as alice:
        net_in(alice, "serve alice 3333 ::")
        spare = spare_port(alice, "alice")
    assert bench.run(command(f"bind {spare} ::"), "bob").stdout.strip() == EPERM
    assert "are kept for leases' private ports" in denials(bench)[0]["cause"]


def test_ports_wins_and_an_empty_list_opts_out(bench, net):
    targets = {
        "kv260": {"devices": [BOARD], "ports": [3333], "private_ports": [3333, 5000]},
        "arty": {"devices": [OTHER_BOARD], "private_ports": []},
    }
    with configured(bench, targets=targets), shell(bench, "alice", RUN) as alice, shell(bench, "bob", RUN_OTHER) as bob:
        net_in(alice, "serve named 3333 ::")
        net_in(alice, "serve listed 5000 ::")
        assert (spare_port(alice, "named"), net_in(bob, "connect 3333 ::1")) == ("3333", [EPERM])
        assert net_in(bob, "connect 5000 ::1") + net_in(bob, "serve public 5000 ::") == [REFUSED, "5000"]
        assert bench.run(command("connect 5000 ::1"), "carol").stdout.strip() == "public"


@pytest.mark.parametrize(("flag", "answer"), [("--admit-login", b"served"), ("", b"")])
def test_a_remote_client_reaches_the_server_through_the_holders_ssh(bench, net, flag, answer):
    job = f"benchlease run kv260 {flag} -- sh -c '{command('serve served 3121 127.0.0.1')}; cat'"
    with through_ssh(bench, job, f"private{flag}") as (first_line, far):
        assert first_line == b"3121\n"
        assert far.recv(99) == answer


def test_openocd_serves_each_cable_on_the_same_port(qemu_bench):
    ask_serial = r"""echo $(printf 'set serial\32' | busybox nc -w 60 127.0.0.1 6666 2>&1 | tr -d '\32')"""
    with (
        shell(qemu_bench, "alice", "benchlease run cable1 --") as alice,
        shell(qemu_bench, "bob", "benchlease run cable2 --") as bob,
    ):
        for lease in (alice, bob):
            cable = "adapter driver ft232r; set serial $::env(BENCHLEASE_SERIAL); adapter serial $serial"
            setup = f"{cable}; adapter speed 1000; jtag newtap x tap -irlen 6"
            assert lease.ask(openocd(setup, 4444)) == "Listening on port 4444"
        assert [alice.ask(ask_serial), bob.ask(ask_serial)] == ["LAB0001", "LAB0002"]
        assert REFUSED in qemu_bench.run(ask_serial, "carol").stdout
