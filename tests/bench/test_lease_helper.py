"""What a listed user can't get from the root helper."""

import json
import re

import pytest

from lab import playbooks
from lab.probes import shell
from tests.leases import BOARD, RUN, configured, failure, lease_of, waiter

pytestmark = pytest.mark.usefixtures("no_lease_is_left")

HELPER = "sudo -n /usr/lib/benchlease/helper"


def refusal(bench, user="alice", **request):
    """The shell that asks is the request's process."""
    text = json.dumps(request)[:-1] + ", \"pid\": '$$'}"
    return json.loads(bench.run(f"echo '{text}' | {HELPER}; true", user).stdout).get("error", {}).get("code")


def test_the_helper_moves_only_its_callers_own_ancestor(bench):
    with shell(bench, "bob") as bob, shell(bench, "alice") as alices_other_login:
        for pid in (1, int(bob.ask("echo $$")), int(alices_other_login.ask("echo $$"))):
            request = json.dumps({"verb": "run", "targets": ["kv260"], "pid": pid})
            assert json.loads(bench.run(HELPER, "alice", stdin=request).stdout)["error"]["code"] == "not_allowed"
    # An ancestor, but root's: the ssh server.
    request = json.dumps({"verb": "run", "targets": ["kv260"], "pid": int(bench.run("cat /run/sshd.pid").stdout)})
    assert json.loads(bench.run(HELPER, "alice", stdin=request).stdout)["error"]["code"] == "not_allowed"
    for words in ("reconcile", "own", "keep 1"):
        assert "password is required" in failure(bench, f"{HELPER} {words}")[1]


@pytest.mark.parametrize(
    "request_text",
    [
        "",
        "[" * 60_000,
        " " * 70_000,
        '{"verb": "acquire", "targets": [], "pid": 2}',
        '{"verb": "acquire", "targets": ["kv260"], "ttl": 1e99, "pid": 2}',
        '{"verb": 1}',
    ],
    ids=["empty", "deep", "long", "no target", "huge ttl", "wrong type"],
)
def test_the_helper_refuses_bad_requests(bench, request_text):
    assert json.loads(bench.run(HELPER, "alice", stdin=request_text).stdout)["error"]["code"] == "invalid_request"


def test_only_configured_targets_can_be_leased(bench):
    for name in ("/dev/null", "../kv260", "kv260 arty"):
        assert refusal(bench, verb="acquire", targets=[name]) == "unknown_target"
    assert refusal(bench, verb="acquire", targets=["arty"], devices=[BOARD]) is None
    assert lease_of(bench) is None


def test_anothers_lease_and_place_in_the_queue_are_not_yours(bench):
    token = bench.run("benchlease acquire kv260", "bob").stdout.strip()
    for verb in ("run", "renew", "release", "describe"):
        assert refusal(bench, verb=verb, token=token) == "not_allowed"
    with waiter(bench, "bob", "kv260"):
        place = int(bench.run("benchlease status --query 'queue[0].id'").stdout)
        assert refusal(bench, verb="claim", lease=place) == "not_allowed"
        assert "Permission denied" in failure(bench, f"echo >/run/benchlease-queue/{place}")[1]
    assert lease_of(bench)["user"] == "bob"


def test_admins_deeds_need_an_admin(bench):
    for request in ({"priority": 1}, {"preempt": True}, {"verb": "preempt"}, {"verb": "drain"}, {"verb": "resume"}):
        assert refusal(bench, **{"verb": "acquire", "targets": ["kv260"]} | request) == "not_allowed"
    assert refusal(bench, verb="acquire", targets=["kv260"], priority=-1) is None


def test_a_target_can_be_for_some_users_only(bench):
    targets = {"kv260": {"holds": "a", "tags": "t", "users": ["%bob"]}, "arty": {"holds": "b", "tags": "t"}}
    with configured(bench, targets=targets):
        assert "only for %bob" in failure(bench, f"{RUN} true")[1]
        by_tag = "benchlease run --tag t -- printenv BENCHLEASE_TARGETS"
        assert bench.run(by_tag, "alice").stdout == "arty\n"
        assert bench.run(f"benchlease run arty -- {by_tag}", "bob").stdout == "kv260\n"


def test_the_helper_reads_nothing_of_its_callers(bench):
    trap = "open('/tmp/sprung', 'w')"
    plant = f"""mkdir -p trap/_benchlease; cd trap; echo "{trap}" | tee json.py sitecustomize.py _benchlease/__init__.py
        site=$(python3 -m site --user-site); mkdir -p $site; echo "import os; {trap}" >$site/trap.pth"""
    bench.run(plant, "alice")
    # Even where sudo would pass everything on.
    bench.run("echo 'Defaults:alice !env_reset, env_keep += \"PYTHONPATH PYTHONHOME HOME\"' >/etc/sudoers.d/loose")
    hostile = "PYTHONPATH=$PWD PYTHONHOME=$PWD XDG_CONFIG_HOME=$PWD XDG_STATE_HOME=$PWD SUDO_UID=0 ACTION=add"
    request = json.dumps({"verb": "drain", "targets": ["kv260"]})
    reply = bench.run(f"cd trap; {hostile} {HELPER}", "alice", stdin=request).stdout
    bench.run("rm /etc/sudoers.d/loose; rm -r ~alice/.local")
    assert json.loads(reply)["error"]["code"] == "not_allowed"
    assert bench.run("ls /tmp/sprung", check=False).stdout == ""
    # The command opens a token file itself, as its user.
    assert "Permission denied" in failure(bench, "benchlease release --token-file /etc/shadow")[1]


def test_a_purpose_stays_text_in_every_output(bench):
    nasty = r""" "$(printf '\033[2J\r\n\302\233\342\200\256\377');--" """
    bench.run(f"benchlease acquire kv260 --purpose {nasty} --as {nasty}; cat {BOARD}; true", "alice")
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
