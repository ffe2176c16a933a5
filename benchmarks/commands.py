"""The command beside labgrid's, both run by an ordinary user on the bench, with the coordinator on loopback."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from lab import Bench, playbooks, progress
from lab.host import CHECKOUT, wait_until

from .timing import Comparison, medians_on

LABGRID = "env PYTHONPATH=/opt/labgrid python3 -m labgrid.remote"
CLIENT = f"{LABGRID}.client -p kv260"


def _start_labgrid(bench: Bench) -> None:
    progress("Installing labgrid on the bench")
    version = bench.run("python3 -c 'import platform; print(platform.python_version())'").stdout.strip()
    with tempfile.TemporaryDirectory() as packages:
        for_bench = ["--target", packages, "--python-version", version, "--only-binary", ":all:", "--no-compile"]
        pip = [sys.executable, "-m", "pip", "install", "-qq", "--group", "peers", *for_bench]
        subprocess.run(pip, cwd=CHECKOUT, check=True)
        archive = subprocess.check_output(["tar", "-C", packages, "--mode=a+rX", "-c", "."])
    subprocess.run(bench.ssh_command("mkdir /opt/labgrid && tar -C /opt/labgrid -x"), input=archive, check=True)
    bench.run("python3 -m compileall -qq /opt/labgrid", check=False)
    bench.run(f"systemd-run --working-directory=/tmp {LABGRID}.coordinator -l 127.0.0.1:20408")
    wait_until(lambda: bench.run(f"{CLIENT} create", check=False).returncode == 0, "labgrid's coordinator")


def compare(bench: Bench) -> Iterator[Comparison]:
    _start_labgrid(bench)
    progress("Timing the command")
    ours = [
        ("true", "benchlease run kv260 -- true"),
        ("benchlease release kv260", "benchlease acquire kv260"),
        ("benchlease acquire kv260", "benchlease release kv260"),
        ("true", "benchlease status"),
    ]
    theirs = [(f"{CLIENT} release", f"{CLIENT} acquire"), (f"{CLIENT} acquire", f"{CLIENT} release")]
    run, acquire, release, status, their_acquire, their_release, who = medians_on(
        bench, "alice", *ours, *theirs, ("true", f"{CLIENT} who")
    )
    yield Comparison("`run -- true`", run, "labgrid `acquire` + `release`", their_acquire + their_release, goal=5)
    yield Comparison("`acquire`", acquire, "labgrid `acquire`", their_acquire, goal=4)
    yield Comparison("`release`", release, "labgrid `release`", their_release, goal=4)
    yield Comparison("`status`", status, "labgrid `who`", who, goal=4)

    progress("Timing it on a crowded bench")
    targets = {f"board{number}": {"usb": [{"serial": f"S{number}"}]} for number in range(499)}
    many = {"lease_confine_targets": {**targets, "kv260": {"devices": ["/dev/lab/kv260"]}}}
    playbooks.play(bench, playbooks.SITE, "-e", json.dumps(many))
    bench.run("systemd-run --unit crowd -p TasksMax=infinity sh -c 'for _ in $(seq 2000); do sleep 1h & done; wait'")
    wait_until(lambda: int(bench.run("pgrep -c sleep").stdout) >= 2000, "2,000 processes")
    crowded_run, crowded_status = medians_on(bench, "alice", ours[0], ours[3])
    bench.run("systemctl stop crowd")
    playbooks.play(bench)
    yield Comparison("`run -- true`, 500 targets, 2,000 processes", crowded_run, "the same, 4 targets, idle", run)
    yield Comparison("`status`, 500 targets", crowded_status, "the same, 4 targets", status)
