"""The roles, a lease and sandboxes on Debian's testing suite, with what benches will soon have."""

import json
import os
import re
import warnings

import pytest

from lab import LabError, NewNamespaceBench, playbooks
from lab.image import NEW, Image, ListsRefusedError, build, cached_image
from lab.probes import EACCES, EPERM, OPENS, open_command, shell, try_open, try_open_as_service
from tests.leases import BOARD, OTHER_BOARD, RUN, lease_of
from tests.sandboxes import IDLE, OUTSIDE_POLICY, PODMAN, execute, lines, run, sandbox

pytestmark = pytest.mark.long

ENGINES = pytest.mark.parametrize("engine", [{}, PODMAN], ids=["docker", "podman"])


@pytest.fixture(scope="module")
def bench():
    try:
        cached_image(NEW)
    except ListsRefusedError as refusal:
        reason = f"NOTHING WAS TESTED ON {NEW.upper()}: {refusal}"
        warnings.warn(reason, stacklevel=1)
        pytest.skip(reason)
    with NewNamespaceBench(f"forky-{os.getpid()}") as bench:
        bench.run("lab-import-busybox && docker save lab/busybox | podman load")
        playbooks.play(bench)
        yield bench


@pytest.mark.parametrize(
    ("command", "name", "least"),
    [
        ("docker version --format 'Docker {{.Server.Version}}'", "Docker", (28,)),
        ("podman --version", "podman version", (5, 8)),
        ("sudo --version 2>&1", "sudo-rs", (0, 2, 15)),
        ("systemctl --version", "systemd", (262,)),
        ("/usr/bin/python3 --version", "Python", (3, 15)),
    ],
    ids=["docker", "podman", "sudo-rs", "systemd", "python"],
)
def test_the_bench_is_current(bench, command, name, least):
    said = bench.run(command).stdout
    version = re.match(rf"{name} (\d+(?:\.\d+)*)", said)
    assert version, said
    assert tuple(map(int, version[1].split("."))) >= least


def test_a_second_run_of_the_site_changes_nothing(bench):
    assert " changed=0 " in playbooks.play(bench)


def test_doctor_misses_only_what_this_bench_lacks(bench):
    checks = {check["name"]: check for check in json.loads(bench.run("benchlease doctor --json").stdout)["checks"]}
    unwell = {name: check["state"] for name, check in checks.items() if check["state"] != "ok"}
    assert unwell == {"udev": "warning", "hardware": "warning", "jmespath": "absent"}
    assert "for 2 users" in checks["sudo entry"]["detail"]
    assert checks["python"]["detail"].split()[0] == bench.run("python3 --version").stdout.split()[1]


def test_a_lease_closes_the_board_to_all_but_its_holder(bench):
    with shell(bench, "alice", RUN) as lease:
        assert lease.ask(open_command(BOARD)) == OPENS
        assert [try_open(bench, BOARD, user) for user in ("alice", "bob", "root")] == [EPERM] * 3
        assert (try_open_as_service(bench, BOARD), try_open(bench, OTHER_BOARD, "bob")) == (EPERM, OPENS)
    assert try_open(bench, BOARD, "bob") == OPENS


@ENGINES
def test_a_sandbox_opens_its_gpu_and_nothing_outside_its_policy(bench, engine):
    assert lines(run(bench, *map(open_command, ("/dev/gpu0", OUTSIDE_POLICY)), **engine)) == [OPENS, EACCES]


@ENGINES
def test_a_sandbox_holds_a_lease_until_it_is_removed(bench, engine):
    made = sandbox(bench, command=IDLE, cdi_devices=[], lease={"targets": ["arty"]}, **engine)
    assert "code" not in made, made
    connection = {"docker_host": engine["docker_host"]} if engine else {}
    said = execute(bench, open_command(OTHER_BOARD), open_command(OUTSIDE_POLICY), **connection)
    assert lines(said) == [OPENS, EACCES]
    assert (lease_of(bench, "arty")["label"], try_open(bench, OTHER_BOARD, "bob")) == ("sandbox box", EPERM)
    assert sandbox(bench, state="absent", **engine)["changed"]
    assert (lease_of(bench, "arty"), try_open(bench, OTHER_BOARD, "bob")) == (None, OPENS)


@pytest.mark.parametrize(
    ("options", "files", "error", "said"),
    [
        ("", [], ListsRefusedError, "does not have a Release file"),
        ("", ["Release", "Packages"], ListsRefusedError, "is not signed"),
        ("[trusted=yes]", ["Release", "Packages"], LabError, "mmdebstrap failed"),
    ],
    ids=["no Release file", "no signature", "no packages"],
)
def test_only_refused_lists_are_a_reason_to_skip(tmp_path, monkeypatch, options, files, error, said):
    for name in files:
        (tmp_path / name).touch()
    (tmp_path / "sources.list").write_text(f"deb {options} copy:{tmp_path} ./\n")
    monkeypatch.setenv("BENCHLEASE_LAB_MIRROR", str(tmp_path / "sources.list"))
    with (tmp_path / "lock").open("w") as lock, pytest.raises(LabError, match=said) as raised:
        build(Image(tmp_path / "image"), NEW, lock.fileno())
    assert raised.type is error, raised.value
