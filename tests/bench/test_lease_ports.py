"""A lease on a debug server's port."""

import pytest

from lab.host import wait_until
from lab.probes import EPERM, shell
from tests.leases import BOARD, RUN, configured, failure, through_ssh

pytestmark = pytest.mark.usefixtures("no_lease_is_left")

TARGETS = {"kv260": {"devices": [BOARD], "ports": [3121, "3333"]}, "arty": {"holds": "x"}}
SERVE = "busybox nc -ll -p 3121 -e echo served"
# For each address, what a connect or a bind gives.
TRY = """
import socket, sys
verb, port, *addresses = sys.argv[1:]
def attempt(address):
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as one:
        one.settimeout(20)
        one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            getattr(one, verb)((address, int(port)))
            return one.recv(9).decode().strip() if verb == "connect" else "bound"
        except OSError as error:
            return error.strerror
print(*map(attempt, addresses), sep=",")
"""
LOCAL = "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1 192.0.2.1 ::ffff:192.0.2.1 2001:db8::1"


@pytest.fixture
def ports(bench):
    own = "ip address replace 192.0.2.1/32 dev lo; ip address replace 2001:db8::1/128 dev lo"
    bench.run(f"cat >/srv/try; {own}", stdin=TRY)
    with configured(bench, targets=TARGETS):
        yield


def attempt(bench, user, words):
    return bench.run(f"python3 /srv/try {words}", user).stdout.strip().split(",")


def serve(lease):
    lease.ask(f"setsid {SERVE} >/dev/null 2>&1 </dev/null & until ss -Hltn | grep -q :3121; do :; done; echo up")


def test_a_server_in_a_lease_is_its_holders_alone(bench, ports):
    with shell(bench, "alice", RUN) as lease:
        serve(lease)
        assert lease.ask(f"python3 /srv/try connect 3121 {LOCAL}").split(",") == ["served"] * 9
        assert attempt(bench, "bob", f"connect 3121 {LOCAL}") == [EPERM] * 9
        assert attempt(bench, "bob", "bind 3333 127.0.0.1 0.0.0.0 192.0.2.1 ::1 ::") == [EPERM] * 5
        assert attempt(bench, "bob", "bind 3334 127.0.0.1 ::") == ["bound"] * 2
        assert "kv260: port 3121 was refused" in bench.run("benchlease why", "bob").stdout
    assert attempt(bench, "bob", "connect 3121 127.0.0.1 ::1") == ["Connection refused"] * 2
    assert attempt(bench, "bob", "bind 3333 ::") == ["bound"]


def test_fast_open_is_no_way_round(bench, ports):
    script = """python3 -c "from socket import *; socket().sendto(b'x', MSG_FASTOPEN, ('', 3121))" 2>&1; echo $?"""
    with shell(bench, "alice", RUN) as lease:
        serve(lease)
        assert lease.ask(script) == "0"
        assert EPERM in bench.run(script, "bob").stdout


def test_the_same_port_elsewhere_is_untouched_and_a_new_address_is_not(bench, ports):
    # A container has an address and a loopback of its own, as another host has.
    listening = "timeout 60 docker exec other sh -c 'until netstat -ltn | grep -q :3121; do sleep 0.05; done'"
    bench.run(f"docker run -d --name other --stop-timeout 0 lab/busybox {SERVE} && {listening}")
    address = bench.run("docker inspect -f '{{.NetworkSettings.IPAddress}}' other").stdout.strip()
    with shell(bench, "alice", RUN) as lease:
        serve(lease)
        assert attempt(bench, "bob", f"connect 3121 {address}") == ["served"]
        bench.run(f"docker restart other && {listening}")
        assert bench.run("docker exec other nc 127.0.0.1 3121").stdout == "served\n"
        assert EPERM in bench.run("docker exec other nc 192.0.2.1 3121", check=False).stderr

        bench.run("ip address add 192.0.2.2/32 dev lo")
        wait_until(lambda: attempt(bench, "bob", "connect 3121 192.0.2.2") == [EPERM], "the keeper to notice", 5)
    bench.run("docker rm -f other")


def test_a_stranger_that_listens_already_is_a_conflict(bench, ports):
    with shell(bench, "alice") as stray:
        serve(stray)
        code, said = failure(bench, f"{RUN} true", "bob")
        assert (code, "busybox (pid" in said, "alice) has port 3121" in said) == (75, True, True)
        assert bench.run("benchlease run kv260 --evict -- python3 /srv/try bind 3121 ::", "alice").stdout == "bound\n"


@pytest.mark.parametrize(("flag", "answer"), [("--admit-login", b"served\n"), ("", b"")])
def test_a_remote_client_reaches_the_server_through_the_holders_ssh(bench, ports, flag, answer):
    job = f"benchlease run kv260 {flag} -- sh -c '{SERVE} & until ss -Hltn | grep -q :3121; do :; done; echo up; cat'"
    with through_ssh(bench, job, f"forward{flag}") as (first_line, far):
        assert first_line == b"up\n"
        assert far.makefile("rb").readline() == answer
        assert attempt(bench, "alice", "connect 3121 127.0.0.1") == [EPERM]
