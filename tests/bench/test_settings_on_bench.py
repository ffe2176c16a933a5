"""Settings through the role, the module and the command, on a bench that has targets already."""

import json

import pytest
import yaml

from lab import playbooks
from lab.probes import EPERM, OPENS, try_open
from lab.releases import install
from tests.leases import BOARD, OTHER_BOARD, status


def names(bench):
    return [target["name"] for target in status(bench)["targets"]]


def test_the_role_names_a_misspelled_variable_and_keeps_targets_that_are_left_out(lease_bench):
    def site(**variables):
        return playbooks.attempt(
            lease_bench, playbooks.SITE, "-e", json.dumps({"lease_confine_users": "bob"} | variables)
        )

    before = names(lease_bench)
    done = site(lease_confine_target={"new": {"holds": ["x"]}})
    assert (done.returncode, names(lease_bench)) == (2, before)
    assert "no variable lease_confine_target. Did you mean lease_confine_targets?" in done.stdout
    assert (site().returncode, names(lease_bench)) == (0, before)
    assert (site(lease_confine_targets={}).returncode, names(lease_bench)) == (0, [])


def test_the_module_guards_each_of_several_paths_in_one_text(lease_bench):
    options = {"users": "alice, bob", "targets": {"both": {"devices": f"{BOARD}, {OTHER_BOARD}", "tags": "a, b"}}}
    assert playbooks.task(lease_bench, "lease_confine_setup", options)["mode"] == "kernel"
    assert "config.json" not in install(lease_bench, options)
    for command, answer in (("acquire --tag b", EPERM), ("release both --force", OPENS)):
        lease_bench.run(f"benchlease {command}", "alice")
        assert [try_open(lease_bench, path, "bob") for path in (BOARD, OTHER_BOARD)] == [answer] * 2


@pytest.mark.parametrize("prefix", ["", "lease_confine_"])
def test_the_command_obeys_a_files_state(lease_bench, prefix):
    assert "mode: advisory" in install(lease_bench, {f"{prefix}state": "detached"})
    assert "mode: kernel" in install(lease_bench, {f"{prefix}state": "present"})
    install(lease_bench, {f"{prefix}state": "absent"})
    lease_bench.run("! test -e /usr/lib/benchlease")


def test_a_draft_starts_from_what_the_bench_has(lease_bench):
    targets = {
        "1": {"devices": [BOARD], "ports": [3121], "tags": ["größe", "🙂"], "require_lease": True},
        "big": {"cdi": ["lab.example/gpu=1"], "users": [r"CORP\john"]},
        "gpu0": {"holds": ["a name that the draft would take"]},
    }
    install(lease_bench, {"users": ["bob"], "admins": ["alice"], "max_duration": "8 hours", "targets": targets})
    assert yaml.safe_load(lease_bench.run("benchlease cables --yaml", "bob").stdout) == {"targets": targets}

    stored = "cat /etc/benchlease/config.json"
    before = json.loads(lease_bench.run(stored).stdout)
    for playbook in ("benchlease.confine.discover", playbooks.SITE):
        done = playbooks.attempt(lease_bench, playbook, "-e", f"benchlease_drafts={lease_bench.directory}/host_vars")
        assert done.returncode == 0, done.stdout + done.stderr
    after = json.loads(lease_bench.run(stored).stdout)
    assert after["targets"].pop("gpu0-2")["cdi"] == ["lab.example/gpu=0"]
    assert after == before
