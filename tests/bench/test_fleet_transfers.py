"""Files and ports between a bench and another machine, also in the manual's CI jobs."""

import os
import shlex
import signal
import socket
import subprocess

import pytest
import yaml

from lab.host import COMMAND, wait_until
from tests import manual
from tests.fleets import benchlease, environment, holders, started
from tests.leases import BOARD

pytestmark = pytest.mark.long


def workspaces(fleet):
    return "".join(bench.run("ls -d /var/tmp/benchlease-work-*", check=False).stdout for bench in fleet.benches)


def test_files_go_there_and_come_back_after_a_failure_over_one_connection(fleet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build/a b").mkdir(parents=True)
    (tmp_path / "build/a b/-é.bit").write_bytes(content := os.urandom(3 << 20))
    (tmp_path / "top.cfg").write_text("sent")
    logins = "journalctl --sync; journalctl -u ssh | grep -c 'Accepted.* alice'; :"
    before = int((bench := fleet.benches[0]).run(logins).stdout)
    script = "stat -c %a . ..; mkdir out; cp a*/* top.cfg out; ln -s top.cfg out/link; chmod 500 a*; exit 3"
    words = "--send", "build/a b", "--send", f"{tmp_path}/top.cfg", "--fetch", "out", "--fetch", "none"
    done = benchlease(fleet, "run", "kv260", "--host", bench.name, *words, "--", "sh", "-c", script)
    assert (done.returncode, done.stdout, "./none: Cannot stat" in done.stderr) == (3, "700\n700\n", True), done
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == {
        "-é.bit": content,
        **dict.fromkeys(("top.cfg", "link"), b"sent"),
    }
    assert (int(bench.run(logins).stdout) - before, workspaces(fleet)) == (1, "")
    for bad in (("--send", "typo"), ("--fetch", "../x"), ("--forward", "99999"), ("--send", "out/top.cfg", *words)):
        assert benchlease(fleet, "run", "kv260", *bad, "--", "true").returncode == 2


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_cancelled_job_leaves_no_directory_and_fetches_if_it_can(fleet, tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    with started(fleet, "run", "kv260", "--fetch", "log", "--", "sh", "-c", "touch log; echo up; sleep 1h") as job:
        job.stdout.readline()
        job.send_signal(ending)
        job.wait()
    wait_until(lambda: not (workspaces(fleet) or holders(fleet)), "the directory and the lease to go")
    assert (tmp_path / "log").exists() == (ending == signal.SIGTERM)


def test_a_forwarded_port_leads_here_and_to_nobody_on_the_bench(fleet):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        assert "already in use" in benchlease(fleet, "run", "kv260", f"--forward={port}:3333", "--", "true").stderr
    serve = (
        "busybox nc -ll -p 3333 -e cat & until busybox nc 127.0.0.1 3333 </dev/null; do :; done; echo up; cat; kill $!"
    )
    with started(fleet, "run", "kv260", f"--forward={port}:3333", "--", "sh", "-c", serve) as job:
        job.stdout.readline()
        with socket.create_connection(("127.0.0.1", port)) as debugger:
            debugger.sendall(b"ping")
            assert debugger.recv(9) == b"ping"
        (bench,) = holders(fleet)
        assert [bench.run("busybox nc 127.0.0.1 3333", user, check=False).returncode for user in ("bob", "alice")] == [
            1,
            1,
        ]
        job.stdin.close()
        assert job.wait() == 0
    assert (holders(fleet), workspaces(fleet)) == ([], "")


def test_the_manuals_ci_jobs_work(fleet, tmp_path):
    gitlab, github = (yaml.safe_load(text) for text in manual.blocks("docs/remote.md", "yaml"))
    steps = [step["run"] for step in github["jobs"]["hardware-test"]["steps"] if "run" in step]
    for folder, script in (
        ("bin", f'exec {shlex.join(map(str, COMMAND))} "$@"'),
        ("build", f"<{BOARD} && mkdir results"),
    ):
        (tmp_path / folder).mkdir()
        for name in ("benchlease", "flash.sh", "test.sh"):
            (tmp_path / folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / folder / name).chmod(0o755)
    variables = environment(fleet, PATH=f"{tmp_path}/bin:{os.environ['PATH']}", CI_JOB_ID="7", GITHUB_RUN_ID="8")
    for lines in (gitlab["hardware-test"]["script"], steps, [manual.block("docs/remote.md", "sh", "trap")]):
        subprocess.run(
            ["bash", "-euc", "\n".join(lines)], cwd=tmp_path, env=variables, stdin=subprocess.DEVNULL, check=True
        )
        (tmp_path / "results").rmdir()
        assert holders(fleet) == []
