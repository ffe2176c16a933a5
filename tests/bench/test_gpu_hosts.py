"""Leases on hosts in the vendors' shapes: beside monitors, in containers, and shared fairly."""

import json
import shlex
from contextlib import contextmanager

import pytest

from lab import gpu_hosts
from lab.gpu_hosts import NO_DRIVER
from lab.host import wait_until
from lab.probes import EPERM, OPENS, open_command, shell, try_open
from tests.leases import BOARD, OTHER_BOARD, RUN, configured, failure, lease_of, status

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("no_lease_is_left")]

SHAPES = {
    "nvidia": (gpu_hosts.nvidia(), "/dev/nvidia{}".format, "/dev/nvidiactl"),
    "amd": (gpu_hosts.amd(), lambda n: f"/dev/dri/renderD{128 + n}", "/dev/kfd"),
}
DOCKER = "docker run --rm -i --network none"
UNTIL_IT_WATCHES = "timeout 30 sh -c 'until pgrep -x dcgm-exporter; do sleep 0.05; done'"
NVTOP = "/usr/local/bin/nvtop"


@pytest.fixture(scope="module", autouse=True)
def hosts(bench):
    bench.run(f"gpasswd -a bob docker; cp /usr/bin/sleep {NVTOP}; docker save lab/busybox | podman load")
    for spec, _, _ in SHAPES.values():
        gpu_hosts.install(bench, spec)


def targets_of(spec, **more):
    names = (device["name"] for device in spec["devices"] if device["name"][0].isdigit())
    return {f"gpu{x.replace(':', '-')}": {"cdi": f"{spec['kind']}={x}", "tags": "gpu", **more} for x in names}


@contextmanager
def exporter(bench, kind, card):
    """A container that says at each start whether it has opened two cards, and keeps them."""
    script = f"exec 3<{card(0)} 4<{card(1)} && echo watching; echo -n dcgm-exporter >/proc/$$/comm; read line <>/f"
    start = f"docker run -d --name exporter --network none --device {kind}=all lab/busybox"
    command = f"{start} sh -c {shlex.quote(f'mkfifo /f 2>&-; {script}')}"
    bench.run(f"{command}; {UNTIL_IT_WATCHES}")
    try:
        yield command
    finally:
        bench.run("docker rm -f exporter")


@pytest.mark.parametrize("vendor", SHAPES)
def test_two_users_hold_different_gpus_beside_a_monitor_on_the_host_and_in_docker(bench, vendor):
    spec, card, shared = SHAPES[vendor]
    probe, line = (
        "; ".join(map(open_command, (*map(card, range(3)), shared))),
        'lease_confine_exempt_containers: ["exporter"]',
    )
    with exporter(bench, spec["kind"], card) as recreate:
        with configured(bench, targets=targets_of(spec)):
            assert line in failure(bench, "benchlease run gpu0 -- true")[1]
            assert line in bench.run("benchlease doctor", "alice", check=False).stdout
        with (
            configured(bench, targets=targets_of(spec), exempt_containers=["exporter"]),
            shell(bench, "alice", "CUDA_VISIBLE_DEVICES=3 benchlease run gpu0 --") as alice,
            shell(bench, "bob", "benchlease run gpu1 --") as bob,
        ):
            assert alice.ask(f"({probe}) | paste -sd,").split(",") == [OPENS, EPERM, EPERM, NO_DRIVER]
            in_docker = f"echo {shlex.quote(probe)} | {DOCKER} --device {spec['kind']}=all lab/busybox sh | paste -sd,"
            assert bob.ask(in_docker).split(",") == [EPERM, OPENS, EPERM, NO_DRIVER]
            assert [one.ask("echo $CUDA_VISIBLE_DEVICES") for one in (alice, bob)] == ["0", "0"]
            for again in ("docker restart -t 0 exporter", f"docker rm -f exporter; {recreate}"):
                bench.run(f"{again}; {UNTIL_IT_WATCHES}")
            assert bench.run("docker logs exporter 2>&1").stdout == "watching\n"


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_container_is_in_the_lease_and_is_stopped_with_it_for_good(bench, engine):
    script = f"{open_command('/dev/a')}; {open_command('/dev/b')}; trap 'echo saved; exit' TERM; sleep 3600 & wait"
    options = f"-d --name job --restart always --network none --device {BOARD}:/dev/a --device {OTHER_BOARD}:/dev/b"
    with shell(bench, "root", RUN) as lease:
        lease.ask(f"{engine} run {options} lab/busybox sh -c {shlex.quote(script)}")
        lease.ask("until pgrep -fx 'sleep 3600' >/dev/null; do sleep 0.05; done; echo")
        assert "left in the background: container " in lease.process.communicate("exit")[1]
    wait_until(lambda: not bench.run(f"{engine} ps -qf name=job").stdout, "the engine to notice")
    assert bench.run(f"{engine} logs job; {engine} rm job >/dev/null").stdout.splitlines() == [OPENS, EPERM, "saved"]
    wait_until(lambda: not bench.run("systemctl list-units -q 'benchlease-lease*'").stdout, "the slice to go")


@pytest.fixture
def whole_proc(bench):
    """A user may mount a /proc only where one is whole, and the bench's own is partly covered."""
    bench.run("install -d -m 700 /run/whole /run/whole/proc; mount -t proc proc /run/whole/proc")
    yield
    bench.run("umount /run/whole/proc")


def test_a_rootless_container_stays_in_the_lease(bench, whole_proc):
    storage = "mkdir -p .config/containers; cat >.config/containers/storage.conf"  # The bench's disk is an overlay.
    bench.run(f"{storage}; docker save lab/busybox | podman load", "bob", stdin='[storage]\ndriver = "vfs"\n')
    script = f"{open_command('/dev/a')}; {open_command('/dev/b')}; trap 'echo saved; exit' TERM; sleep 3601 & wait"
    options = f"-d --name job --network none --device {BOARD}:/dev/a --device {OTHER_BOARD}:/dev/b"
    until_it_runs = "timeout 30 sh -c \"until pgrep -fx 'sleep 3601'; do sleep 0.05; done\""
    bench.run(
        f"{RUN} sh", "bob", stdin=f"podman run {options} lab/busybox sh -c {shlex.quote(script)} && {until_it_runs}"
    )
    assert bench.run("podman logs job; podman rm -f job >/dev/null", "bob").stdout.splitlines() == [
        OPENS,
        EPERM,
        "saved",
    ]


def test_compose_and_sdks_name_the_parent_themselves(bench):
    start = f"echo {shlex.quote(open_command('/dev/a'))} | /usr/bin/{DOCKER} --device {BOARD}:/dev/a"
    with shell(bench, "bob", RUN) as lease:
        ways = ("", "--cgroup-parent $BENCHLEASE_CGROUP_PARENT")
        assert [lease.ask(f"{start} {way} lab/busybox sh") for way in ways] == [EPERM, OPENS]


def test_an_exempt_program_is_not_in_the_way_and_a_copy_of_it_is(bench):
    with shell(bench, "carol") as carol:
        watch = "{} 600 <" + BOARD + " & until grep -qx nvtop /proc/$!/comm; do :; done; echo $!"
        pid = carol.ask(watch.format(NVTOP))
        assert f'lease_confine_exempt_programs: ["{NVTOP}"]' in failure(bench, f"{RUN} true")[1]
        assert f"in use without a lease: nvtop (pid {pid}, carol)" in bench.run("benchlease status", "bob").stdout
        with configured(bench, exempt_programs=[NVTOP]):
            bench.run(f"benchlease run kv260 --evict -- true && test -e /proc/{pid}/fd/0")
            copy = carol.ask(f"cp {NVTOP} .; {watch.format('./nvtop')}")
            said = failure(bench, f"{RUN} true")[1]
            assert (f"pid {copy}," in said, f"pid {pid}," in said, "exempt" in said) == (True, False, False)
        carol.ask(f"kill {pid} {copy}; wait; echo")


def test_a_lease_keeps_its_card_when_the_spec_is_written_again(bench):
    with (
        configured(bench, targets={"gpu1": {"cdi": "nvidia.com/gpu=1"}}),
        shell(bench, "alice", "benchlease run gpu1 --") as x,
    ):
        gpu_hosts.install(bench, gpu_hosts.nvidia(range(1, 8)))
        bench.run("systemctl restart benchlease")
        assert (status(bench)["targets"][0]["absent"], x.ask(open_command("/dev/nvidia1"))) == ([], OPENS)
        assert [try_open(bench, f"/dev/nvidia{n}", "bob") for n in (1, 2)] == [EPERM, NO_DRIVER]
    gpu_hosts.install(bench, gpu_hosts.nvidia())


def test_a_spec_in_the_engines_own_directory_is_found(bench):
    gpu_hosts.install(bench, gpu_hosts.amd() | {"kind": "amd.com/other"}, "/srv/cdi")
    bench.run("cp /etc/docker/daemon.json /srv; cat >/etc/docker/daemon.json", stdin='{"cdi-spec-dirs": ["/srv/cdi"]}')
    with configured(bench, targets={"gpu": {"cdi": "amd.com/other=0"}}), shell(bench, "alice", "benchlease run gpu --"):
        assert try_open(bench, "/dev/dri/renderD128", "bob") == EPERM
    bench.run("mv /srv/daemon.json /etc/docker")


def test_only_an_idle_lease_ends_and_brief_opens_count_as_use(bench):
    targets = {name: {"devices": path, "idle_limit": "2s"} for name, path in (("kv260", BOARD), ("arty", OTHER_BOARD))}
    with configured(bench, targets=targets), shell(bench, "bob", "benchlease run arty --") as busy:
        busy.ask(f"exec 3<{OTHER_BOARD}; echo")
        script = f"for _ in $(seq 12); do : <{BOARD}; sleep 0.3; done; echo done; sleep 1h"
        done = bench.run(f"{RUN} sh -c {shlex.quote(script)}", "alice", check=False)
        assert (done.stdout, "is idle, and ends in" in done.stderr) == ("done\n", True)
        assert ("had the hardware open for 2s" in done.stderr, lease_of(bench, "arty")["state"]) == (True, "held")


def test_usage_as_a_table_as_json_and_as_bars(bench):
    def leases_of(user):
        rows = json.loads(bench.run("benchlease usage --since 7d --json", "bob").stdout)["users"]
        return sum(row["leases"] for row in rows if row["name"] == user)

    before = leases_of("alice")
    bench.run(f"{RUN} true; {RUN} true; sleep 1.1", "alice")
    counts = [bench.run(f"benchlease log --since {since} --query 'length(log)'").stdout for since in ("1s", "1h")]
    assert (int(counts[0]), int(counts[1]) >= 4) == (0, True)
    assert leases_of("alice") == before + 2
    assert "MEDIAN WAIT  WORST WAIT\n" in bench.run("benchlease usage").stdout
    assert '<meter max="100"' in bench.run("benchlease status --format html").stdout
