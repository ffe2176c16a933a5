"""Limits on memory, processors and processes: enforced, or refused."""

import pytest

from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import OUTSIDE_POLICY, lines, run, sandbox

LIMITS = {"memory": "64M", "cpus": 0.5, "pids_limit": 16}


def test_they_reach_the_kernel(qemu_bench):
    qemu_bench.run("docker inspect lab/busybox || lab-import-busybox")
    script = [
        *map(open_command, ("/dev/gpu0", OUTSIDE_POLICY)),
        "cat /sys/bus/pci/devices/*00.0/class",
        "cd /sys/fs/cgroup; cat memory.max cpu.max",
        "for size in 8M 100M; do (dd if=/dev/zero of=/dev/null bs=$size count=1; echo $?) 2>/dev/null; done",
        "(for n in $(seq 20); do sleep 9 & echo started; done) 2>&1 | grep -cm 20 started",
    ]
    *answers, started = lines(run(qemu_bench, *script, **LIMITS))
    assert answers == [OPENS, EACCES, "0x060000", str(64 << 20), "50000 100000", "0", "137"]
    assert 8 < int(started) < 16


def test_by_default_a_fork_bomb_and_a_memory_hog_leave_the_bench_usable(qemu_bench):
    qemu_bench.run("docker inspect lab/busybox || lab-import-busybox")
    hog = "dd if=/dev/zero of=/dev/null bs=900M count=1 2>/dev/null; echo $?"
    bomb = "bomb() { while :; do (bomb &) 2>/dev/null; done; }; bomb"
    limits = sandbox(qemu_bench, command=["sh", "-c", f"{hog}; {bomb}"], cdi_devices=[])["limits"]
    total = int(qemu_bench.run("docker info -f '{{.MemTotal}}'").stdout)
    assert (limits["memory"], limits["pids_limit"]) == (total - total // 4, total >> 19)
    scope = qemu_bench.run("echo /sys/fs/cgroup/system.slice/docker-*.scope").stdout.strip()
    qemu_bench.run(f"timeout 300 sh -c 'while grep -qx \"max 0\" {scope}/pids.events; do sleep 1; done'")
    assert qemu_bench.run("benchlease run kv260 -- echo usable", "alice").stdout == "usable\n"
    assert qemu_bench.run("docker logs box 2>/dev/null | head -1; docker rm -fv box").stdout.split() == ["137", "box"]


def test_a_limit_that_the_daemon_would_drop_is_refused(bare_bench):
    bare_bench.run(": >/run/none")
    bare_bench.run("mount --bind /run/none /sys/fs/cgroup/cgroup.controllers; lab-import-busybox")
    for name in ("memory", "pids_limit"):
        refusal = run(bare_bench, "true", **{name: LIMITS[name]})
        assert (refusal["code"], name in refusal["msg"]) == ("limit_unsupported", True)
    assert bare_bench.run("docker ps -aq; docker volume ls -q").stdout == ""


def test_the_log_is_bounded_and_shared_memory_is_large(bare_bench):
    bare_bench.run("lab-import-busybox")
    result = run(bare_bench, "seq 200000; df /dev/shm", log_size="1M", cleanup=False)
    shm = int(lines(result)[-1].split()[1]) << 10
    limits, can_limit = result["limits"], bare_bench.run("docker info -f '{{.PidsLimit}}'").stdout == "true\n"
    assert (limits["log_size"], limits["shm_size"]) == (1 << 20, pytest.approx(shm, abs=4096))
    assert bool(limits["pids_limit"]) == can_limit
    assert shm > 256 << 20
    assert int(bare_bench.run("cat /var/lib/docker/containers/*/*.log* | wc -c").stdout) < 1.01 * (1 << 20)
