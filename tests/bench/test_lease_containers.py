"""GPU targets, sandboxes that hold leases, and admitting containers and services."""

import json

import pytest

from lab import modules
from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, OTHER_BOARD, RUN, configured, failure, lease_of, status
from tests.sandboxes import IDLE, PODMAN, lines, run, sandbox

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("no_lease_is_left")]

CONTROL = "/dev/lab/gpu0"
GPUS = {f"gpu{n}": {"cdi": [f"lab.example/card={n}"], "tags": ["gpu"]} for n in (0, 1)}


def write_spec(bench, *own_nodes):
    def edits(path, host_path):
        return {"deviceNodes": [{"path": path, "hostPath": host_path, "fileMode": 0o666}]}

    devices = [{"name": str(n), "containerEdits": edits(f"/dev/card{n}", node)} for n, node in enumerate(own_nodes)]
    devices.append({"name": "none", "containerEdits": {"env": ["A=1"]}})
    spec = {"cdiVersion": "0.5.0", "kind": "lab.example/card", "containerEdits": edits("/dev/control", CONTROL)}
    bench.run("cat >/etc/cdi/cards.json", stdin=json.dumps(spec | {"devices": devices}))


@pytest.fixture
def gpus(bench):
    write_spec(bench, BOARD, OTHER_BOARD)
    with configured(bench, targets=GPUS):
        yield


def leasing(bench, name="box", **options):
    """It says at each start whether its card and the control node open."""
    card = f"for n in 0 1; do [ ! -e /dev/card$n ] || {open_command('/dev/card$n')}; done"
    command = ["sh", "-c", f"{card}; {open_command('/dev/control')}; {IDLE[2]}"]
    return sandbox(bench, **{"name": name, "cdi_devices": [], "command": command, "lease": {"tag": "gpu"}} | options)


def log_of(bench, name, length, engine="docker"):
    def read():
        return bench.run(f"{engine} logs {name}").stdout.splitlines()

    wait_until(lambda: len(read()) >= length, f"{length} lines from {name}", 20)
    return read()


def held(bench):
    return {target["name"]: target["lease"]["label"] for target in status(bench)["targets"] if target["lease"]}


def test_a_gpu_target_is_the_devices_own_nodes_and_a_lease_keeps_them(bench, gpus):
    with shell(bench, "alice", "benchlease run gpu0 --") as lease:
        assert lease.ask("echo $BENCHLEASE_CDI") == "lab.example/card=0"
        assert [try_open(bench, path, "bob") for path in (BOARD, OTHER_BOARD, CONTROL)] == [EPERM, OPENS, OPENS]
        write_spec(bench, OTHER_BOARD, BOARD)
        status(bench)
        assert [try_open(bench, path, "bob") for path in (BOARD, OTHER_BOARD)] == [EPERM, OPENS]
        bench.run("rm /etc/cdi/cards.json")
        assert "missing_device" in failure(bench, "benchlease acquire gpu1")[1]
        assert (try_open(bench, BOARD, "bob"), lease.ask(open_command(BOARD))) == (EPERM, OPENS)


def test_a_target_that_resolves_to_no_node_is_an_error(bench, gpus):
    result = modules.run(bench, "lease_confine_setup", {"targets": {"x": {"cdi": ["lab.example/card=none"]}}})
    assert (result["code"], "no device node of its own" in result["msg"]) == ("invalid_config", True)


def test_two_sandboxes_share_out_two_gpus_by_tag(bench, gpus):
    bench.run("benchlease run gpu1 -- true")  # So gpu0 has rested longer.
    assert [leasing(bench, name)["leases"][0]["targets"] for name in ("one", "two")] == [["gpu0"], ["gpu1"]]
    assert log_of(bench, "one", 2) == log_of(bench, "two", 2) == [OPENS, OPENS]
    assert [try_open(bench, path, "root") for path in (BOARD, OTHER_BOARD, CONTROL)] == [EPERM, EPERM, OPENS]
    plain = "docker run --rm -i --network none --device lab.example/card=0 --device lab.example/card=1 lab/busybox"
    script = "\n".join(map(open_command, ("/dev/card0", "/dev/card1", "/dev/control")))
    assert bench.run(plain, stdin=script).stdout.splitlines() == [EPERM, EPERM, OPENS]
    assert not leasing(bench, "two")["changed"]

    third = leasing(bench, "three")
    assert (third["code"], "no target with the tag gpu can be had" in third["msg"]) == ("busy", True)
    unleased = leasing(bench, "three", lease=None, cdi_devices=["lab.example/card=1"])
    assert (unleased["code"], "gpu1 is leased by root (sandbox two)" in unleased["msg"]) == ("busy", True)
    assert bench.run("docker ps -aqf name=three").stdout == ""

    sandbox(bench, name="one", state="absent")
    assert (held(bench), try_open(bench, BOARD, "bob")) == ({"gpu1": "sandbox two"}, OPENS)
    bench.run("docker rm -fv two")
    wait_until(lambda: try_open(bench, OTHER_BOARD, "bob") == OPENS, "the keeper to notice")


def test_the_lease_lasts_through_restarts_until_the_container_is_stopped(bench, gpus):
    (lease,) = leasing(bench, restart_policy="always")["leases"]
    bench.run("docker restart box; sleep 4")
    assert log_of(bench, "box", 4) == [OPENS] * 4
    bench.run("systemctl stop docker")  # Another container holds that up for ten seconds.
    assert (try_open(bench, BOARD, "bob"), failure(bench, "systemctl is-active docker")[0]) == (EPERM, 3)
    assert lease_of(bench, "gpu0")["id"] == lease["id"]

    bench.run("docker stop box; docker start trainer")
    wait_until(lambda: try_open(bench, BOARD, "bob") == OPENS, "the keeper to notice")
    bench.run("benchlease acquire gpu0", "alice")
    assert leasing(bench, restart_policy="always")["leases"][0]["targets"] == ["gpu1"]
    assert leasing(bench, restart_policy="always", state="stopped")["leases"] == []
    sandbox(bench, state="absent")


def test_the_lease_is_back_ahead_of_the_container_after_a_reboot(bare_bench):
    # With Podman, since Docker 26 can't restore a container that has CDI devices.
    bare_bench.run("lab-import-busybox; docker save lab/busybox | podman load; systemctl enable podman-restart")
    write_spec(bare_bench, BOARD, OTHER_BOARD)
    modules.run(bare_bench, "lease_confine_setup", {"targets": GPUS, "users": ["bob"]})
    leasing(bare_bench, restart_policy="always", **PODMAN)
    bare_bench.reboot()
    assert (log_of(bare_bench, "box", 4, "podman"), try_open(bare_bench, BOARD, "bob")) == ([OPENS] * 4, EPERM)


def test_a_replacement_changes_the_lease_only_if_it_works(bench, gpus):
    first = leasing(bench, lease={"targets": ["GPU0"]})["container"]["Id"]
    both = {"targets": ["gpu0", "gpu1"]}
    assert leasing(bench, lease=both, command="nonesuch")["code"] == "command_not_found"
    with shell(bench, "bob") as rogue:
        rogue.ask(f"exec 3<{OTHER_BOARD}; echo opened")
        assert leasing(bench, lease=both)["code"] == "device_in_use"
    assert (held(bench), bench.run("docker ps -q --no-trunc -f name=box").stdout.strip()) == (
        {"gpu0": "sandbox box"},
        first,
    )

    leasing(bench, lease=both)
    assert log_of(bench, "box", 3) == [OPENS] * 3
    leasing(bench, lease={"targets": ["gpu1"]})
    assert (list(held(bench)), log_of(bench, "box", 2)) == (["gpu1"], [OPENS] * 2)
    bench.run("flock -w 5 /run/lock/benchlease/gpu0.lock true")
    bench.run("benchlease preempt gpu1")
    assert bench.run("docker wait box").stdout == "143\n"  # It had its SIGTERM.
    sandbox(bench, state="absent")


def test_podman_and_a_job_give_the_lease_back(bench, gpus):
    bench.run("docker save lab/busybox | podman load")
    result = run(bench, open_command("/dev/card0"), cdi_devices=[], lease={"targets": ["gpu0"]}, **PODMAN)
    assert (lines(result), held(bench)) == ([OPENS], {})


def test_without_the_guard_a_sandbox_gets_no_lease(bench, gpus):
    bench.run("benchlease confine teardown")
    result = leasing(bench)
    assert (result["code"], "detached" in result["msg"]) == ("lease_unsupported", True)


def test_a_container_asks_for_a_target_by_name(bench):
    plain = "docker run --rm -i --network none -u 1234 --device benchlease.local/target=kv260 lab/busybox"
    assert bench.run(plain, stdin=open_command(BOARD)).stdout.strip() == OPENS
    assert lines(run(bench, open_command(BOARD), cdi_devices=[], lease={"targets": ["kv260"]})) == [OPENS]
    bench.run("mv /dev/lab/kv260 /dev/lab/away; benchlease status; mv /dev/lab/away /dev/lab/kv260")
    assert "kv260" not in bench.run("cat /run/cdi/benchlease.json").stdout


def test_a_container_that_starts_after_its_lease_is_outside_it_and_leaves_no_slice(bench):
    create = 'docker create -i --name late --network none --cgroup-parent "$BENCHLEASE_CGROUP_PARENT" lab/busybox sh'
    bench.run(f"{RUN} sh -c '{create}'; benchlease acquire kv260", "root")
    assert bench.run("docker start -ai late", stdin=f"{open_command('/dev/full')}; exit\n").stdout.strip() == EPERM
    bench.run("docker rm late; benchlease release kv260 --force")
    wait_until(lambda: not bench.run("systemctl list-units -q 'benchlease-lease*'").stdout, "the slice to go")


def test_a_new_keeper_has_systemd_forget_a_slice_whose_directory_is_gone(bench):
    name = "benchlease-lease999999.slice"
    bench.run(f"systemctl stop benchlease; systemctl start {name}; rmdir /sys/fs/cgroup/benchlease.slice/{name}")
    assert bench.run(f"systemctl is-active {name}; systemctl start benchlease").stdout == "active\n"
    wait_until(lambda: not bench.run(f"systemctl list-units -q {name}").stdout, "the slice to go")


def test_a_container_is_admitted_only_by_one_who_controls_it(bench):
    whole_id = bench.run("docker run -d --name ci --stop-timeout 0 --network none lab/busybox sleep 1h").stdout.strip()
    inside = "docker exec -i ci sh"  # /dev/full has the board's number.
    bench.run("benchlease acquire kv260", "alice")
    assert "not_allowed" in failure(bench, f"benchlease admit kv260 --force --container {whole_id}")[1]
    bench.run("gpasswd -a alice docker; gpasswd -a bob docker")
    bench.log_out()
    assert "belongs to alice" in failure(bench, "benchlease admit kv260 --force --container ci", "bob")[1]
    assert bench.run(inside, stdin=open_command("/dev/full")).stdout.strip() == EPERM
    bench.run("benchlease admit kv260 --force --container ci", "alice")
    assert bench.run(inside, stdin=open_command("/dev/full")).stdout.strip() == OPENS

    bench.run("gpasswd -d alice docker; gpasswd -d bob docker; benchlease release kv260; benchlease acquire kv260")
    bench.log_out()
    assert bench.run(inside, stdin=open_command("/dev/full")).stdout.strip() == EPERM
    bench.run("docker rm -f ci")


def test_a_service_is_admitted_if_it_is_the_callers_or_the_bench_allows_it(bench):
    # It answers at its start, and at each SIGUSR1.
    probe = f"p() {{ {open_command(BOARD)} >>/tmp/$1; }}; trap 'p $1' USR1; p $1; while :; do sleep 0.05; done"
    unit = "[Service]\nExecStart=/bin/sh /srv/probe exporter"
    bench.run("cat >/srv/probe", stdin=probe)
    bench.run("cat >/etc/systemd/system/exporter.service", stdin=unit)

    def answer(name, cause, user="root"):
        return bench.run(
            f"rm -f /tmp/{name}; {cause}; until [ -s /tmp/{name} ]; do sleep 0.05; done; cat /tmp/{name}", user
        ).stdout.strip()

    with configured(bench, admittable_units=["exporter"]), shell(bench, "alice", RUN) as lease:
        assert answer("exporter", "systemctl start exporter") == EPERM
        assert "only an admin" in lease.ask("benchlease admit --unit ssh 2>&1 | head -1")
        assert "admitted exporter.service" in lease.ask("benchlease admit --unit exporter 2>&1")
        assert answer("exporter", "systemctl kill --kill-whom main -s USR1 exporter") == OPENS
        assert answer("exporter", "systemctl restart exporter") == OPENS

        assert answer("own", "systemd-run --user --unit own sh /srv/probe own", "alice") == EPERM
        assert "admitted own.service" in lease.ask("benchlease admit --unit own 2>&1")
        assert answer("own", "systemctl --user kill --kill-whom main -s USR1 own", "alice") == OPENS
    bench.run("systemctl is-active exporter && systemctl stop exporter")
