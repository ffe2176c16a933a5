"""What a workload gets, on a real dockerd."""

import json

import pytest

from lab.host import wait_until
from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import (
    GPU,
    LIBRARY,
    OUTSIDE_POLICY,
    SUPERVISOR,
    add_spec,
    image,
    lines,
    run,
    sandbox,
    write_command,
)

pytestmark = pytest.mark.usefixtures("nothing_is_left")

PARALLEL_PYTHON = """
import concurrent.futures as futures, getpass, multiprocessing, pty, subprocess, tempfile
from multiprocessing import shared_memory
print(sum(futures.ThreadPoolExecutor(4).map(abs, range(-9, 0))))
for method in ("fork", "spawn", "forkserver"):
    with multiprocessing.get_context(method).Pool(2) as pool:
        print(sum(pool.map(abs, range(-9, 0))))
shared_memory.SharedMemory(create=True, size=4096).unlink()
multiprocessing.Manager().dict(), tempfile.TemporaryFile(), pty.openpty()
print(getpass.getuser(), subprocess.getoutput("echo ran | cat /dev/stdin"))
"""
ENTROPY_IOCTL = """
import fcntl, sys
for path in sys.argv[1:]:
    try:
        fcntl.ioctl(open(path, "rb"), 0x80045200, bytes(4))  # RNDGETENTCNT
        print("answers")
    except OSError as error:
        print(error.strerror)
"""


@pytest.fixture(scope="module")
def debian(bench):
    bench.run("lab-import-debian")
    return "lab/debian"


def test_it_gets_its_node_library_and_group_and_nothing_else(bench):
    paths = ("/dev/gpu0", OUTSIDE_POLICY, SUPERVISOR, f"{SUPERVISOR}/cdi-specs/0/lab.yaml")
    result = run(bench, *map(open_command, paths), f"cat {LIBRARY}", "id -u; id -G")
    assert lines(result) == [OPENS, EACCES, EACCES, EACCES, "stand-in GPU library", "65534", "65534 44"]
    assert result["additional_gids"] == [44]
    assert result["landlock_abi"] >= 1
    assert {"path": "/dev/gpu0", "access": "rw", "origin": "cdi:/etc/cdi/lab.yaml"} in result["rules"]

    plain = f"docker run --rm -i --network none -u 65534:65534 --device {GPU} lab/busybox"
    answers = bench.run(plain, stdin="\n".join(map(open_command, (OUTSIDE_POLICY, "/dev/gpu0")))).stdout
    assert answers.splitlines() == [OPENS, EACCES], "Docker 26 drops the spec's group"


def test_an_ioctl_reaches_a_granted_node_and_no_other(bench, debian):
    # All are the random device. The image has put the others under a rule, and at the very path of one.
    devices = add_spec(bench, deviceNodes=[{"path": "/dev/more", "hostPath": "/dev/lab/arty", "fileMode": 0o666}])
    planted = ["/tmp/node", "/opt", "/data"]
    changed = image(bench, f"for n in {' '.join(planted)}; do rm -rf $n; mknod -m 666 $n c 1 8; done", base=debian)
    command = ["python3", "-c", ENTROPY_IOCTL, "/dev/more", *planted]
    result = run(bench, image=changed, cdi_devices=devices, command=command, policy={"read_write": ["/data"]})
    assert lines(result) == ["answers", *[EACCES if result["landlock_abi"] >= 5 else "answers"] * 3]


def test_a_node_that_is_passed_but_not_selected_is_refused(bench):
    # A vendor's hook adds it, as NVIDIA's runtime does with nodes that no spec names.
    hook = {"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-c", "mknod -m 666 dev/gpu1 c 1 5"]}
    devices = [GPU, *add_spec(bench, hooks=[hook])]
    script = [open_command("/dev/gpu0"), open_command("/dev/gpu1")]
    assert lines(run(bench, *script, cdi_devices=devices)) == [OPENS, EACCES]
    plain = f"docker run --rm -i --network none -u 65534:44 --device {' --device '.join(devices)} lab/busybox"
    assert bench.run(plain, stdin="\n".join(script)).stdout.splitlines() == [OPENS, OPENS]


def test_python_runs_with_threads_and_processes(bench, debian):
    result = run(bench, image=debian, command=["python3", "-c", PARALLEL_PYTHON], read_only=True, tmpfs=["/tmp"])
    assert lines(result) == ["45"] * 4 + ["nobody ran"]


def test_a_tmpfs_on_run_is_writable_and_does_not_expose_the_supervisor(bench, debian):
    script = [write_command("/run/job.pid"), *map(open_command, ("/dev/gpu0", f"{SUPERVISOR}/cdi-context.json"))]
    for options in ({"tmpfs": ["/run:size=1m"]}, {"mounts": [{"type": "tmpfs", "target": "/var/run"}]}):
        assert lines(run(bench, *script, image=debian, read_only=True, **options)) == ["writes", OPENS, EACCES]


def test_a_mount_that_hides_one_of_the_spec_is_a_conflict(bench, debian):
    mount = {"hostPath": "/etc/hostname", "containerPath": "/var/run/vendor/state", "options": ["ro", "bind"]}
    refusal = run(bench, "true", image=debian, cdi_devices=add_spec(bench, mounts=[mount]), tmpfs=["/run"])
    assert refusal["code"] == "policy_conflict"
    assert "tmpfs has /run, which would hide /var/run/vendor/state of /var/run/cdi/more.json" in refusal["msg"]


def test_policy_mounts_and_cuda_compat_add_to_the_baseline(bench):
    changed = image(bench, "mkdir -m 1777 /tmp /data /scratch /other; echo x >/data/file")
    script = [
        write_command(path)
        for path in ("/tmp/f", "/scratch/f", "/mnt/f", "/dev/stdout", "/data/f", "/other/f", "/proc/self/comm")
    ]
    options = {"image": changed, "mounts": [{"type": "tmpfs", "target": "/mnt"}]}
    options["policy"] = {"read_only": ["/data"], "read_write": ["/scratch"]}
    assert lines(run(bench, *script, "cat /data/file", **options)) == ["writes"] * 4 + ["refused"] * 3 + ["x"]
    assert lines(run(bench, script[-1], open_command(OUTSIDE_POLICY), cuda_compat=True)) == ["writes", OPENS]


def test_a_read_only_root_conflicts_with_a_file_that_a_device_writes(bench):
    mount = {"hostPath": "/etc/hostname", "containerPath": "/state", "options": ["rw", "bind"]}
    options = {"cdi_devices": add_spec(bench, mounts=[mount]), "policy": {"read_write": ["/state"]}}
    refusal = run(bench, "true", read_only=True, **options)
    assert refusal["code"] == "policy_conflict"
    assert "more.json" in refusal["msg"] and "read_only" in refusal["msg"]


def test_more_rules_than_open_files_and_the_ulimits_stay(bench):
    mounts = [{"hostPath": "/etc/hostname", "containerPath": f"/v/{n}", "options": ["ro", "bind"]} for n in range(100)]
    options = {"cdi_devices": add_spec(bench, mounts=mounts), "ulimits": ["nofile:32:64"]}
    assert lines(run(bench, "ulimit -Sn; ulimit -Hn", open_command("/v/99"), **options)) == ["32", "64", OPENS]


def test_without_devices_there_is_landlock_and_no_cdi(bare_bench):
    bare_bench.run("rm /etc/docker/daemon.json; lab-import-busybox; echo broken >/etc/cdi/broken.yaml")
    result = run(bare_bench, open_command(OUTSIDE_POLICY), cdi_devices=[], cleanup=False)
    assert (lines(result), result["warnings"]) == ([EACCES], [])
    assert {rule["origin"] for rule in result["rules"]} == {"baseline"}
    assert [mount["Type"] for mount in result["container"]["Mounts"]] == ["volume", "volume"]
    assert not result["container"]["HostConfig"]["DeviceRequests"]
    files = bare_bench.run(f"docker cp box:{SUPERVISOR}/. - | tar -t").stdout.split()
    assert files == ["./", "./image-rules.json", "./plan.json", "./verdict.json"]


def test_signals_stdin_status_and_entrypoint_are_as_without_the_supervisor(bench):
    # The shell reads its own status: it blocks every signal while it forks, which a child could see.
    script = """read line; echo "$line $*"
        while read name mask; do case $name in Sig[BI]*) echo $name $mask; esac; done </proc/$$/status
        trap 'echo USR1' USR1; trap 'exit 7' QUIT; echo ready; while :; do sleep 0.1; done"""
    instructions = f"ENTRYPOINT {json.dumps(['sh', '-c', script, 'sh'])}", 'CMD ["a", "b"]', "STOPSIGNAL QUIT"
    changed = image(bench, "true", *instructions)
    sandbox(bench, image=changed, interactive=True, state="present")
    bench.run(f"docker create --name plain -i --network none {changed}")

    def behaviour(name):
        logged = f"until docker logs {name} | grep -q {{}}; do sleep 0.05; done".format
        steps = [f"echo typed | docker start -ai {name} &", logged("ready"), f"docker kill -s USR1 {name}"]
        bench.run("\n".join([*steps, logged("USR1"), f"docker stop {name}; wait"]))
        return bench.run(f"docker logs {name}; docker wait {name}; docker rm -v {name} >/dev/null").stdout.splitlines()

    ours = behaviour("box")
    assert (ours[:2], ours[-2:]) == (["typed a b", "SigBlk: 0000000000000000"], ["USR1", "7"])
    assert ours == behaviour("plain")


def test_an_init_reaps_orphans_and_passes_sigterm_on(bench):
    orphan = "(sleep 0 & echo $! >/dev/shm/pid); while [ -e /proc/$(cat /dev/shm/pid) ]; do sleep 0.01; done"
    sandbox(bench, command=["sh", "-c", f"{orphan}; echo reaped; exec sleep 1h"])
    wait_until(lambda: bench.run("docker logs box").stdout == "reaped\n", "the orphan to be reaped")
    assert bench.run("docker stop -t 600 box >/dev/null; docker wait box").stdout == "143\n"
    assert lines(run(bench, "echo $$", init=False)) == ["1"]


def test_a_uid_without_an_account_has_a_name(bench, debian):
    script = "import getpass, os; print(getpass.getuser(), os.environ['USER'], os.environ['LOGNAME'])"
    assert lines(run(bench, image=debian, command=["python3", "-c", script], user="4711")) == [
        "uid4711 uid4711 uid4711"
    ]


def test_a_terminal(bench):
    assert lines(run(bench, "tty; echo reopened >/dev/stdout; stty -echo </dev/tty", tty=True)) == [
        "/dev/pts/0",
        "reopened",
    ]


def test_it_has_no_network_until_a_port_is_published(bench):
    assert lines(run(bench, "grep -c : /proc/net/route; ls /proc/sys/net/ipv4/conf | grep -c eth; true")) == ["0", "0"]
    server = ["sh", "-c", "trap exit TERM; nc -ll -p 80 -e echo served & wait"]
    sandbox(bench, command=server, network_mode="bridge", published_ports=["127.0.0.1:8080:80"])
    wait_until(lambda: bench.run("busybox nc 127.0.0.1 8080", check=False).stdout == "served\n", "the port")
    sandbox(bench, state="absent")


def test_specs_that_the_daemon_cannot_use_are_explained(bench):
    node = [{"path": "/dev/more", "hostPath": "/dev/lab/gpu1"}]
    assert "hostPath: this needs" in sandbox(bench, cdi_devices=add_spec(bench, "0.3.0", deviceNodes=node))["msg"]
    too_new = sandbox(bench, cdi_devices=add_spec(bench, "1.0.0", deviceNodes=node))
    assert (too_new["code"], "cdiVersion 1.0.0" in too_new["msg"]) == ("spec_mismatch", True)
