"""What the command tells people."""

import json
import subprocess

import pytest

from lab.probes import try_open, try_open_as_service
from tests.leases import BOARD, OTHER_BOARD, failure, status

pytestmark = pytest.mark.usefixtures("no_lease_is_left")


def test_why_names_the_process_the_user_the_lease_and_what_to_do(bench):
    bench.run("benchlease acquire kv260 --purpose bring-up", "alice")
    bench.run(f"for _ in 1 2 3; do head -c1 {BOARD}; done; true", "bob")
    try_open(bench, BOARD, "alice")
    try_open_as_service(bench, BOARD)
    reply = json.loads(bench.run(f"benchlease why {BOARD} --json", "bob").stdout)
    service, own, bobs = reply["denials"][:3]
    assert (bobs["user"], bobs["count"], bobs["path"], bobs["lease"]["purpose"]) == ("bob", 3, BOARD, "bring-up")
    assert bobs["process"] == {"full": "head", "basic": None}[reply["guard"]]
    assert ("--wait" in bobs["advice"], "outside its own user's lease" in own["advice"]) == (True, True)
    assert service["user"] == "root"

    bench.run("benchlease release kv260 --force")
    assert "it was leased by alice\n  That lease is over" in bench.run("benchlease why kv260", "bob").stdout


def test_why_explains_a_file_mode(bench):
    def why(mode, group):
        bench.run(f"chmod {mode} {OTHER_BOARD}; chgrp {group} {OTHER_BOARD}")
        return bench.run("benchlease why arty", "bob").stdout

    assert "usermod -aG video bob" in why("660", "video")
    assert "udev rule" in why("600", "root")
    assert "the file modes allow you" in why("660", "dialout")
    assert "the file modes allow you" in why("666", "root")
    assert "no target has /etc/shadow" in failure(bench, "benchlease why /etc/shadow")[1]


def test_doctor_gives_each_fault_its_fix(bench):
    assert bench.run("benchlease doctor --query \"checks[?name=='guard'].state | [0]\"", "bob").stdout == "ok\n"
    rule = "/etc/udev/rules.d/99-benchlease.rules"
    done = bench.run(f"mv {rule} /run/rule; runuser -u carol benchlease doctor; echo $?; mv /run/rule {rule}")
    assert "udev rule: Run the role" in done.stdout
    assert "leases: To use this bench you must be in" in done.stdout
    assert done.stdout.endswith("\n1\n")


def test_tables_are_aligned_and_have_colour_only_on_a_terminal(bench):
    bench.run("benchlease acquire kv260", "alice")
    _, header, *rows = bench.run("benchlease status", "bob").stdout.splitlines()
    assert [row[header.index("STATE") :].split()[0] for row in rows] == ["free"] * 3 + ["leased"]

    def on_terminal(variables):
        login = bench.ssh_command(f"TERM=xterm {variables} benchlease status", "bob", "-tt")
        return subprocess.run(login, input=b"", capture_output=True, check=True).stdout

    assert b"\x1b[33mleased\x1b[0m" in on_terminal("")
    assert b"\x1b" not in on_terminal("NO_COLOR=1")


def test_every_result_comes_as_json_and_through_a_query(bench):
    for verb in (
        "acquire kv260",
        "renew kv260 --force",
        "env kv260",
        "status",
        "why",
        "conflicts",
        "log",
        "cables",
        "doctor",
    ):
        assert bench.run(f"benchlease {verb} --query 'type(@)'", "alice").stdout == "object\n", verb
    for verb in (
        "drain arty",
        "resume arty",
        "preempt kv260",
        "release kv260 --force",
        "confine status",
        "confine setup",
    ):
        assert isinstance(json.loads(bench.run(f"benchlease {verb} --json").stdout), dict), verb
    assert json.loads(bench.run("benchlease acquire kv260 --query 'abs(@)'", check=False).stdout)["code"] == "usage"
    assert [target["state"] for target in status(bench)["targets"]] == ["free"] * 4


def test_env_can_be_evaluated(bench):
    script = 'BENCHLEASE_TTY=old; benchlease acquire kv260 arty --token-file t; eval "$(benchlease env --token-file t)"'
    assert bench.run(f'{script}; echo "$BENCHLEASE_TARGETS,$BENCHLEASE_TTY"', "alice").stdout == "arty kv260,\n"


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("acq\tk\t--tag z\t", "acquire kv260 --tag zynqmp"),
        ("confine te\t--re\t", "confine teardown --remove"),
        ("run k\t-- /etc/passw\t", "run kv260 -- /etc/passwd"),
    ],
)
def test_bash_completes_verbs_targets_and_options(bench, typed, completed):
    keys = f". /usr/share/bash-completion/completions/benchlease\nbenchlease {typed}\x01echo got \nexit\n"
    done = subprocess.run(
        bench.ssh_command("bash", "carol", "-tt"), input=keys.encode(), capture_output=True, check=True
    )
    assert f"got benchlease {completed}\r\n" in done.stdout.decode()
