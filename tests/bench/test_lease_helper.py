"""What a listed user can't get from the helper or the keeper."""

import json
import re

import pytest

from lab import playbooks
from lab.probes import EPERM, shell, try_open
from tests.leases import BOARD, ask, codes, failure, lease_of, line, waiter

pytestmark = [pytest.mark.no_containers, pytest.mark.usefixtures("no_lease_is_left")]

HELPER = "sudo -n /usr/lib/benchlease/helper"
TOKEN = "0" * 32


def test_the_keeper_moves_only_its_clients_own_child(bench):
    bench.run("benchlease acquire kv260", "alice")
    number = lease_of(bench)["id"]
    with shell(bench, "bob") as bob, shell(bench, "alice") as alices_other_login:
        pids = [1, bench.run("cat /run/sshd.pid").stdout, bob.ask("echo $$"), alices_other_login.ask("echo $$")]
        claims = [line("claim", lease=number, pid=int(pid)) for pid in pids]
        own = line("claim", lease=number, pid="CHILD").replace('"CHILD"', "CHILD")
        assert codes(bench, "alice", *claims, own) == ["not_allowed"] * 4 + [None]
    assert "password is required" in failure(bench, f"{HELPER} reconcile")[1]


def test_only_the_helper_leads_to_the_keeper(bench):
    connect = (
        "python3 -c \"import socket as s; s.socket(s.AF_UNIX, s.SOCK_SEQPACKET).connect('/run/benchlease.socket')\""
    )
    bench.run(connect)
    assert "Permission denied" in bench.run(connect, "alice", check=False).stderr
    assert "helper_unavailable" in failure(bench, "benchlease status", "carol")[1]


def test_the_helper_calls_back_only_its_callers_own_socket(bench):
    listen = (
        "import socket as s, sys; x = s.socket(s.AF_UNIX); x.bind(chr(0) + sys.argv[1]); x.listen(); print(); input()"
    )
    alice = bench.run("id -u alice").stdout.strip()
    with shell(bench, "bob") as bob:
        bob.ask(f"exec python3 -uc '{listen}' benchlease-{alice}-{TOKEN}")
        assert "another user's" in failure(bench, HELPER, stdin=TOKEN)[1]


def test_the_keeper_refuses_bad_requests(bench):
    bad = [
        "",
        "status " + "[" * 60_000,
        line("acquire", targets=[], token=TOKEN),
        line("acquire", targets=["kv260"], ttl=1e99, token=TOKEN),
        line("acquire", targets=["kv260"], token="short"),
        line("nonesuch"),
        line("status", targets=1),
        " " * 70_000,
    ]
    assert codes(bench, "alice", *bad) == ["invalid_request"] * len(bad)


def test_only_configured_targets_can_be_leased(bench):
    wishes = [line("acquire", targets=[name], token=TOKEN) for name in ("/dev/null", "../kv260", "kv260 arty")]
    assert codes(bench, "alice", *wishes) == ["unknown_target"] * 3
    assert codes(bench, "alice", line("acquire", targets=["arty"], devices=[BOARD], token=TOKEN)) == [None]
    assert lease_of(bench) is None


def test_anothers_lease_and_place_in_the_queue_are_not_yours(bench):
    token = bench.run("benchlease acquire kv260", "bob").stdout.strip()
    asked = [line(verb, token=token) for verb in ("run", "renew", "release", "describe")]
    asked += [line(verb, lease=lease_of(bench)["id"]) for verb in ("enter", "claim")]
    assert codes(bench, "alice", *asked) == ["not_allowed"] * 6
    with waiter(bench, "bob", "kv260"):
        place = int(bench.run("benchlease status --query 'queue[0].id'").stdout)
        assert [codes(bench, user, line("claim", lease=place)) for user in ("alice", "bob")] == [["not_allowed"]] * 2
    assert lease_of(bench)["user"] == "bob"


def test_other_versions_of_the_protocol_are_told_which_to_upgrade(bench):
    older, newer = ask(bench, "alice", 'status {"verb": "status"}', 'status {"protocol": 3}')
    assert (older["error"]["hint"][:20], newer["error"]["hint"][:17]) == ("Upgrade this command", "Upgrade the bench")
    assert "version 2 of the protocol, and this command version 3" in newer["error"]["msg"]


def test_the_helper_reads_nothing_of_its_callers(bench):
    trap = "open('/tmp/sprung', 'w')"
    plant = f"""mkdir -p trap/_benchlease; cd trap
        echo "{trap}" | tee time.py sitecustomize.py _benchlease/__init__.py
        site=$(python3 -m site --user-site); mkdir -p $site; echo "import os; {trap}" >$site/trap.pth"""
    bench.run(plant, "alice")
    # Even where sudo would pass everything on.
    bench.run("echo 'Defaults:alice !env_reset, env_keep += \"PYTHONPATH PYTHONHOME HOME\"' >/etc/sudoers.d/loose")
    hostile = "PYTHONPATH=$PWD PYTHONHOME=$PWD XDG_CONFIG_HOME=$PWD XDG_STATE_HOME=$PWD SUDO_UID=0 ACTION=add"
    client = """import glob, os, sys
sys.path += glob.glob("/usr/lib/benchlease/*/")
from _benchlease.cli.command import main
from _benchlease.config import locations
locations.SYSTEM_ENVIRONMENT.update(os.environ)
main(["drain", "kv260", "--json"])"""
    reply = bench.run(f"cd trap; {hostile} python3 -IS", "alice", stdin=client).stdout
    bench.run("rm /etc/sudoers.d/loose; rm -r ~alice/.local")
    assert "only an admin" in json.loads(reply)["msg"]
    assert bench.run("ls /tmp/sprung", check=False).stdout == ""
    # The command opens a token file itself, as its user.
    assert "Permission denied" in failure(bench, "benchlease release --token-file /etc/shadow")[1]


def test_a_purpose_stays_text_in_every_output(bench):
    nasty = r""" "$(printf '\033[2J\r\n\302\233\342\200\256\377');--" """
    bench.run(f"benchlease acquire kv260 --purpose {nasty} --as {nasty}", "alice")
    assert try_open(bench, BOARD, "bob") == EPERM
    verbs = [f"{verb} {flag}" for verb in ("status", "why", "log") for flag in ("", "--json")]
    verbs += [
        "status --query 'targets[3].lease.purpose'",
        "run kv260 --timeout 1s -- true",
        f"preempt kv260 --reason {nasty}",
    ]
    info = json.dumps(playbooks.task(bench, "lease_info", {}), ensure_ascii=False)
    for shown in (info, *(bench.run(f"benchlease {verb} 2>&1", check=False).stdout for verb in verbs)):
        assert re.search(r"\\+x1b\[2J\\+r\\+n\\+x9b\\+u202e\?;--", shown), shown
        assert shown.replace("\n", "").isprintable()
