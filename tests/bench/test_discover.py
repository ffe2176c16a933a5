"""From a bare bench to working leases by `discover`'s draft, and back by `teardown`."""

import json
import shutil

import pytest
import yaml

from lab import playbooks
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import SITE

DISCOVER, TEARDOWN = "benchlease.confine.discover", "benchlease.confine.teardown"
# But for what any login or container changes.
PASSING = "/tmp /var/tmp /var/log /var/cache /root/.ansible /var/lib/systemd /var/lib/wtmpdb /var/lib/lastlog"


def everything(bench):
    skipped = " -o ".join(f"-path {path}" for path in PASSING.split())
    listing = f"find / -xdev \\( {skipped} -o -path '/var/lib/container*' -o -path /var/lib/docker \\) -prune -o"
    files = f"{listing} -type d -print -o -printf '%p %m %u %s\\n'; find /run /sys/fs/bpf -name '*benchlease*'"
    return set(bench.run(files).stdout.splitlines())


def succeed(bench, playbook, *options):
    done = playbooks.attempt(bench, playbook, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_discover_changes_nothing_and_keeps_an_edited_draft(bare_bench, tmp_path):
    before, drafts = everything(bare_bench), f"benchlease_drafts={tmp_path}"
    report = succeed(bare_bench, DISCOVER, "-e", drafts)
    row = report.partition('"BENCH')[2].splitlines()[1].strip(' ",').split()
    assert row[:6] == [bare_bench.name, "fit", "fit", "/sys/fs/cgroup", "full", "guard"]
    assert (row[6], row[8:]) == ("ABI", ["not", "running", "2", "IDs", "2"])
    assert (everything(bare_bench), bare_bench.run("ls /run/docker.pid", check=False).stdout) == (before, "")

    draft = tmp_path / f"{bare_bench.name}.yml"
    gpus = {f"gpu{n}": {"cdi": [f"lab.example/gpu={n}"], "tags": ["gpu"]} for n in (0, 1)}
    assert yaml.safe_load(draft.read_text()) == {"lease_confine_users": [], "lease_confine_targets": gpus}
    draft.write_text("edited")
    bare_bench.run("systemctl start docker; umount /sys/fs/bpf")
    report = succeed(bare_bench, DISCOVER, "-e", drafts)
    assert (draft.read_text(), "unfit" in report, "bpf: no bpffs" in report, " 26." in report) == (
        "edited",
        *[True] * 3,
    )


def test_the_unedited_draft_gives_leases_on_both_cables(qemu_bench):
    host_vars = qemu_bench.directory / "host_vars"
    qemu_bench.run("benchlease confine teardown --remove")
    qemu_bench.run("cd /sys/bus/usb/drivers/usb; for p in 1-1 1-2; do echo $p | tee unbind bind; done; udevadm settle")
    try:
        succeed(qemu_bench, DISCOVER, "-e", f"benchlease_drafts={host_vars}")
        succeed(qemu_bench, playbooks.SITE)
        with (
            shell(qemu_bench, "alice", "benchlease run ftdi-lab0001 --") as alice,
            shell(qemu_bench, "carol", "benchlease run ftdi-lab0002 --") as carol,
        ):
            ttys = [qemu_bench.tty(1), qemu_bench.tty(2)]
            assert [user.ask(open_command(tty)) for user in (alice, carol) for tty in ttys] == [
                OPENS,
                EPERM,
                EPERM,
                OPENS,
            ]
            assert [try_open(qemu_bench, tty, "bob") for tty in ttys] == [EPERM, EPERM]
    finally:
        shutil.rmtree(host_vars, ignore_errors=True)
        qemu_bench.run("cat >/run/x; benchlease confine install --force --config /run/x", stdin=json.dumps(SITE))


@pytest.mark.long
def test_teardown_leaves_a_bench_as_it_was(bare_bench):
    settings = '{ "log-driver":"local" }'
    bare_bench.run(f"echo '{settings}' >/etc/docker/daemon.json; lab-import-busybox")
    before, variables = everything(bare_bench), ("-e", playbooks.SITE_VARS)
    playbooks.play(bare_bench)
    bare_bench.run("benchlease run kv260 -- true; benchlease acquire arty", "alice")
    installed = everything(bare_bench)
    assert "target_leased" in playbooks.attempt(bare_bench, TEARDOWN, "--check", *variables).stdout
    assert everything(bare_bench) == installed

    bare_bench.run("benchlease release arty --force")
    succeed(bare_bench, TEARDOWN, *variables)
    assert everything(bare_bench) == before
    left = "docker ps -aq; docker volume ls -q; docker info -f '{{.CDISpecDirs}}'; cat /etc/docker/daemon.json"
    assert bare_bench.run(left).stdout == f"[]\n{settings}\n"
    assert "changed=0" in succeed(bare_bench, TEARDOWN, *variables)


def test_the_role_installs_what_a_bench_lacks_and_refuses_a_wrong_type(bare_bench):
    bare_bench.run("dpkg --remove --force-depends python3-yaml")
    variables = {"lease_confine_targets": {"gpu0": {"cdi": ["lab.example/gpu=0"]}}}
    succeed(bare_bench, playbooks.SITE, "-e", json.dumps(variables))
    assert "holding gpu0" in bare_bench.run("benchlease run gpu0 -- true").stderr
    assert "lease_confine_state" in playbooks.attempt(bare_bench, playbooks.SITE, "-e", "lease_confine_state=x").stdout
