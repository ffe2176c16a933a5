"""From another release to this one, under a live lease and a rogue."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from lab import playbooks
from lab.probes import OPENS, open_command, rogue_loop, shell
from lab.releases import another_release, this_release
from plugins.module_utils._benchlease.guard import links
from tests.faults import LONG, each_kill, make_killable
from tests.leases import BOARD, RUN, SITE, status

pytestmark = pytest.mark.long

NO_SANDBOXES = ("-e", playbooks.SITE_VARS, "-e", '{"benchlease_sandboxes": []}')
GUARDS_NAME = """import sys
sys.path.append("/srv/other/plugins/module_utils")
from _benchlease.kernel import bpf
print(bpf.prog_info(bpf.prog_get_fd_by_id(bpf.cgroup_link_info(bpf.obj_get("/sys/fs/bpf/benchlease"))[0]))[0])"""


@contextmanager
def leased_under_another_release(bench):
    """Yields that release's install command. Afterwards the lease and its history stand, and the rogue stayed out."""
    install = f"{another_release(bench)} confine install --config /srv/bench.json"
    bench.run(f"cat >/srv/bench.json; {install}", stdin=json.dumps(SITE))
    bench.run("benchlease run kv260 --purpose earlier -- true", "bob")
    with shell(bench, "alice", RUN) as lease, shell(bench, "bob") as rogue:
        history = bench.run("benchlease log kv260").stdout
        rogue.ask(f"{rogue_loop(BOARD)} & echo started")
        yield install
        assert lease.ask(open_command(BOARD)) == OPENS
        assert rogue.ask("touch stop; wait") == "opened 0 times"
        assert (bench.run("benchlease log kv260").stdout, "earlier" in history) == (history, True)


def test_the_role_replaces_the_helper_and_the_guard_with_no_gap(bare_bench):
    def parts():
        return set(bare_bench.run("md5sum /usr/lib/benchlease/helper; python3", stdin=GUARDS_NAME).stdout.splitlines())

    with leased_under_another_release(bare_bench):
        before = parts()
        assert "changed=1" in playbooks.attempt(bare_bench, playbooks.SITE, *NO_SANDBOXES).stdout
        assert len(before | parts()) == 4


def test_wherever_an_upgrade_is_killed_the_bench_works_and_the_next_run_finishes_it(bare_bench):
    ours = this_release(bare_bench)
    state = (
        "echo $(ls /sys/fs/bpf/bench* | wc -l; ls /var/lib/benchlease; systemctl show -P NeedDaemonReload benchlease)"
    )
    with leased_under_another_release(bare_bench) as back, shell(bare_bench, "root") as root:
        bare_bench.run("cat >/srv/new.json", stdin=json.dumps(SITE | {"lease_confine_exempt_units": ["monitor"]}))
        installs = [f"{ours} confine install --config /srv/new.json", back]
        for install in installs:
            make_killable(bare_bench, install.split()[0])
        for step in each_kill(root, stride=1 if LONG else 5):
            root.ask(f"({installs[0]}) >/dev/null 2>&1; echo")
            assert root.ask("runuser -u bob -- benchlease run arty -- echo works 2>/dev/null || echo") == "works", step
            assert root.ask(f"{installs[0]} --query mode") == "kernel", step
            assert root.ask(state) == f"{len(links.HOOKS)} install.lock ledger.sqlite3 ledger.sqlite3-journal no", step
            assert root.ask(f"{installs[0]} --check --query changed") == "false", step
            installs.reverse()
        assert step > 20


def test_two_runs_at_once_leave_a_converged_bench(bare_bench):
    bare_bench.run("lab-import-busybox")
    command = playbooks.playbook_command(bare_bench, playbooks.SITE, "-e", playbooks.SITE_VARS)
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    for run in [subprocess.Popen(command, **options) for _ in range(2)]:
        report = run.communicate(timeout=playbooks.SECONDS)[0]
        assert run.returncode == 0, report
    assert status(bare_bench)["mode"] == "kernel"
    assert "changed=0" in playbooks.play(bare_bench)
    assert bare_bench.run("docker ps -a --format '{{.Names}} {{.State}}'").stdout == "trainer running\n"
