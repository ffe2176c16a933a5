"""Limits on memory, processors and processes: enforced, or refused."""

from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import OUTSIDE_POLICY, lines, run

LIMITS = {"memory": "64M", "cpus": 0.5, "pids_limit": 16}


def test_they_reach_the_kernel(qemu_bench):
    qemu_bench.run("lab-import-busybox")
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


def test_a_limit_that_the_daemon_would_drop_is_refused(bare_bench):
    bare_bench.run(": >/run/none")
    bare_bench.run("mount --bind /run/none /sys/fs/cgroup/cgroup.controllers; lab-import-busybox")
    for name in ("memory", "pids_limit"):
        refusal = run(bare_bench, "true", **{name: LIMITS[name]})
        assert (refusal["code"], name in refusal["msg"]) == ("limit_unsupported", True)
    assert bare_bench.run("docker ps -aq; docker volume ls -q").stdout == ""
