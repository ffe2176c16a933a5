"""`site` and `lease_confine_setup` on a bench with nothing on it."""

import json
import re
from pathlib import Path

import pytest

from lab import modules, playbooks
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from lab.releases import this_release
from tests.leases import BOARD

pytestmark = pytest.mark.long

FIXTURES = Path(__file__).parents[1] / "fixtures"
PACKAGE = Path(__file__).parents[2] / "plugins/module_utils/_benchlease"
OPTIONS = {"users": ["alice", "bob"], "targets": {"kv260": {"devices": [BOARD]}}}
PLACES = "/etc /usr/local /{usr/bin,usr/lib,usr/libexec,var/lib}/benchlease /sys/fs/bpf /run/benchlease* /run/cdi/*"


def files(bench, details="%p %m %u %s %T@\\n"):
    return bench.run(f"find {PLACES} -printf '{details}' | sort").stdout


def changes(output):
    return int(re.search(r"changed=(\d+)", output)[1])


def setup(bench, check_mode=False, **options):
    return modules.run(bench, "lease_confine_setup", OPTIONS | options, check_mode)


def test_site_checks_converges_and_then_changes_nothing(bare_bench):
    assert bare_bench.run("which cc gcc clang bpftool; ls -d /usr/lib/python3/*/bcc", check=False).stdout == ""
    bare_bench.run("lab-import-busybox")
    bare = files(bare_bench)

    preview = playbooks.play(bare_bench, playbooks.SITE, "--check", "--diff")
    assert changes(preview) == 3
    for line in (
        '+"alice" ALL = (root) NOPASSWD:',
        "+WantedBy=sysinit.target",
        "+++ after: guard",
        '+    "running": true',
    ):
        assert line in preview
    assert files(bare_bench) == bare
    assert bare_bench.run("docker ps -aq; docker volume ls -q").stdout == ""

    assert changes(playbooks.play(bare_bench)) == 3
    assert (
        bare_bench.run("systemctl is-active benchlease; docker ps --format '{{.Names}}'").stdout == "active\ntrainer\n"
    )
    converged = files(bare_bench)
    assert changes(playbooks.play(bare_bench)) == 0
    assert changes(playbooks.play(bare_bench, playbooks.SITE, "--check")) == 0
    assert files(bare_bench) == converged


def test_what_ships_is_the_tree_and_drift_is_repaired(bare_bench):
    def through_ansible():
        return playbooks.task(bare_bench, "lease_confine_setup", OPTIONS)

    assert through_ansible()["mode"] == "kernel"
    parts = "cli client config guard hardware keeper ledger protocol rules".split()  # noqa: SIM905
    listing = f"cd /usr/lib/benchlease/*/_benchlease && ls *.py {{{','.join(parts)}}}/*.py"
    tree = {str(path.relative_to(PACKAGE)) for part in (".", *parts) for path in PACKAGE.glob(f"{part}/*.py")}
    assert set(bare_bench.run(listing).stdout.split()) == tree - {"cli/lease_module.py"}

    for drift in (
        "rm /sys/fs/bpf/benchlease",
        "systemctl stop benchlease.socket",
        "chmod 777 /usr/lib/benchlease/helper",
        "echo 'raise SystemExit' >$(echo /usr/lib/benchlease/*/_benchlease/errors.py)",
    ):
        bare_bench.run(drift)
        assert through_ansible()["changed"]
    assert not through_ansible()["changed"]
    assert bare_bench.run("benchlease run kv260 -- echo held", "alice").stdout == "held\n"


def test_sudoers_lands_only_if_visudo_accepts_it(bare_bench):
    setup(bare_bench)
    before = bare_bench.run("cat /etc/sudoers.d/~benchlease; ls -A /etc/sudoers.d").stdout
    # No valid option makes a bad file, so the fault is visudo's.
    bare_bench.run("ln -sf /bin/false /usr/sbin/visudo")
    assert setup(bare_bench, users=["carol"])["code"] == "install_failed"
    assert bare_bench.run("cat /etc/sudoers.d/~benchlease; ls -A /etc/sudoers.d").stdout == before


def test_groups_and_admins(bare_bench):
    bare_bench.run("groupadd fpga; groupadd leads; usermod -aG fpga alice; usermod -aG leads bob")
    setup(bare_bench, users=["%fpga", "ALL"], admins=["%leads"])
    bare_bench.run("benchlease acquire kv260", "alice")
    assert "helper_unavailable" in bare_bench.run("benchlease status", "carol", check=False).stderr
    assert "released kv260" in bare_bench.run("benchlease release kv260 --force", "bob").stderr


def test_a_leased_target_is_removed_only_by_force_and_absent_leaves_nothing(bare_bench):
    bare = files(bare_bench, "%p\\n")
    setup(bare_bench)
    with shell(bare_bench, "alice", "benchlease run kv260 --") as lease:
        assert setup(bare_bench, users=["alice"])["changed"]
        assert setup(bare_bench, targets={})["code"] == "target_leased"
        assert setup(bare_bench, state="absent")["code"] == "target_leased"
        assert (lease.ask(open_command(BOARD)), try_open(bare_bench, BOARD, "bob")) == (OPENS, EPERM)
        assert setup(bare_bench, state="absent", force=True)["changed"]
        assert lease.process.wait() != 0
    assert try_open(bare_bench, BOARD, "bob") == OPENS
    assert files(bare_bench, "%p\\n") == bare
    assert not setup(bare_bench, state="absent")["changed"]


def test_a_command_in_usr_bin_that_is_not_ours_is_left_alone(bare_bench):
    bare_bench.run("echo packaged >/usr/bin/benchlease")
    for state in ("present", "absent"):
        assert [setup(bare_bench, state=state)["changed"] for _ in range(2)] == [True, False]
        assert bare_bench.run("cat /usr/bin/benchlease").stdout == "packaged\n"


def test_without_the_guard_nothing_claims_to_be_enforced(bare_bench):
    setup(bare_bench)
    bare_bench.run("rm /sys/fs/bpf/benchlease; mount -t tmpfs none /sys/fs/bpf")
    assert json.loads(bare_bench.run("benchlease status --json", "alice").stdout)["mode"] == "advisory"
    assert "guard_unavailable" in bare_bench.run("benchlease run kv260 -- true", "alice", check=False).stderr
    assert setup(bare_bench)["code"] == "guard_unavailable"

    assert setup(bare_bench, require_kernel=False)["mode"] == "advisory"
    assert "mode: advisory" in bare_bench.run("benchlease acquire kv260", "alice").stderr
    assert bare_bench.run("benchlease run kv260 -- true", "bob", check=False).returncode == 75
    assert try_open(bare_bench, BOARD, "bob") == OPENS
    assert "benchlease doctor" in bare_bench.run("benchlease status", "bob").stderr
    assert bare_bench.run("BENCHLEASE_NO_HINT=1 benchlease status", "bob").stderr == ""
    bare_bench.run("until ! flock -n /run/lock/benchlease/kv260.lock true; do sleep 0.05; done", "bob")
    with shell(bare_bench, "bob") as rogue:
        assert rogue.ask(f"exec 3<{BOARD}; benchlease conflicts --query 'conflicts[0].in_lease'") == "false"


def test_detached_keeps_the_files_and_says_that_nothing_is_enforced(bare_bench):
    setup(bare_bench)
    bare_bench.run("benchlease acquire kv260", "alice")
    assert setup(bare_bench, state="detached")["code"] == "target_leased"
    results = [setup(bare_bench, state="detached", force=True) for _ in range(2)]
    assert [(result["changed"], result["mode"]) for result in results] == [(True, "advisory"), (False, "advisory")]
    assert "mode: advisory" in bare_bench.run("benchlease status", "bob").stdout
    assert try_open(bare_bench, BOARD, "bob") == OPENS
    assert "mode: kernel" in bare_bench.run("benchlease confine setup").stdout
    assert try_open(bare_bench, BOARD, "bob") == EPERM
    assert not setup(bare_bench)["changed"]


def test_the_command_installs_and_removes_without_ansible(bare_bench):
    bare = files(bare_bench, "%p\\n")
    checkout = this_release(bare_bench)
    saved = f"\ufefftargets:\r\n  kv260: {{devices: [{BOARD}], usb: [{{serial: 0123}}]}}\r\nusers: alice\r\n"
    install = f"cat >/srv/bench.yml; {checkout} confine install --config /srv/bench.yml"
    assert "Put it in quotes" in bare_bench.run(install, stdin=saved, check=False).stderr
    assert "needs_root" in bare_bench.run(f"{checkout} confine install", "alice", check=False).stderr
    assert "the key users is repeated" in bare_bench.run(install, stdin=f"{saved}users: bob", check=False).stderr
    saved = saved.replace("0123", "'0123'")
    assert "would change: guard" in bare_bench.run(f"{install} --check", stdin=saved).stdout
    assert files(bare_bench, "%p\\n") == bare

    assert "mode: kernel" in bare_bench.run(install, stdin=saved).stdout
    with shell(bare_bench, "alice", "benchlease run kv260 --"):
        assert try_open(bare_bench, BOARD, "bob") == EPERM
    bare_bench.run("chmod 666 /etc/udev/rules.d/99-benchlease.rules")
    drift = "benchlease confine status --query drift"
    assert json.loads(bare_bench.run(drift).stdout) == ["/etc/udev/rules.d/99-benchlease.rules"]
    assert json.loads(bare_bench.run(f"benchlease confine setup >&2; {drift}").stdout) == []
    assert "mode: advisory" in bare_bench.run("benchlease confine teardown").stdout
    bare_bench.run("benchlease confine teardown --remove")
    assert files(bare_bench, "%p\\n") == bare


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5, 6, 7])
def test_stored_formats_open_and_the_guard_is_back_after_a_reboot(bare_bench, version):
    setup(bare_bench)
    config = FIXTURES / f"config-v{version - (version > 3)}.json"
    bare_bench.run("cat >/etc/benchlease/config.json", stdin=config.read_text())
    restore = "import sqlite3, sys; sqlite3.connect('ledger.sqlite3').executescript(sys.stdin.read())"
    stored = (FIXTURES / f"ledger-v{version}.sql").read_text()
    bare_bench.run(f'cd /var/lib/benchlease && rm ledger.sqlite3 && python3 -c "{restore}"', stdin=stored)
    before = bare_bench.run("sha256sum /var/lib/benchlease/*").stdout
    setup(bare_bench, check_mode=True)
    assert bare_bench.run("sha256sum /var/lib/benchlease/*").stdout == before
    assert try_open(bare_bench, BOARD, "bob") == OPENS

    bare_bench.reboot()
    # Before any benchlease command, since each would attach the guard.
    assert try_open(bare_bench, BOARD, "bob") == EPERM
    bare_bench.run("systemctl is-active benchlease")
    with shell(bare_bench, "alice", "BENCHLEASE_TOKEN=stored-token benchlease run --") as lease:
        assert lease.ask(open_command(BOARD)) == OPENS
    (target,) = json.loads(bare_bench.run("benchlease status --json").stdout)["targets"]
    assert (target["tags"], target["lease"]["label"], target["lease"]["purpose"]) == (["zynqmp"], "nightly", "bring-up")
    assert "holding kv260 until" in bare_bench.run("benchlease renew kv260 --force", "alice").stderr
    if version > 1:
        assert (target["drain"]["reason"], target["users"]) == ("new fan", ["alice"])
        assert bare_bench.run("benchlease log --query 'log[0].event'").stdout == "leased\n"
