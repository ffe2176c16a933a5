"""`docker_gpu_sandbox` and `cdi_resolve` on a real dockerd."""

import json
import shlex
from pathlib import Path

import pytest

from lab import playbooks
from lab.probes import EACCES, OPENS, open_command

GPU = "lab.example/gpu=0"
LIBRARY = "/vendor/lib/liblabgpu.so.1"
SUPERVISOR = "/run/benchlease/supervisor"
OUTSIDE_POLICY = "/sys/class/net/lo/address"
PUBLIC_SPECS = Path(__file__).parents[3] / "shared/cdi-specs"


def inventory(bench):
    return bench.run("docker ps -aq; docker volume ls -q | grep -v benchlease-runtime").stdout


@pytest.fixture(autouse=True)
def nothing_is_left(bench):
    before = inventory(bench)
    yield
    bench.run("rm -f /run/cdi/*")
    assert inventory(bench) == before


def sandbox(bench, *flags, **options):
    defaults = {"name": "box", "image": "lab/busybox", "cdi_devices": [GPU]}
    return playbooks.task(bench, "docker_gpu_sandbox", defaults | options, *flags)


def run(bench, *script, **options):
    return sandbox(bench, command=["sh", "-c", "\n".join(script)], detach=False, cleanup=True, **options)


def lines(result):
    assert "code" not in result, result
    return result["output"].splitlines()


def image(bench, script, *instructions):
    """Busybox, changed by a script and by Dockerfile instructions."""
    changes = shlex.join(word for instruction in instructions for word in ("--change", instruction))
    bench.run(f"docker run --name draft --network none lab/busybox sh -ec {shlex.quote(script)}")
    bench.run(f"docker commit {changes} draft lab/changed && docker rm draft")
    return "lab/changed"


def add_spec(bench, version="0.7.0", **edits):
    spec = {"cdiVersion": version, "kind": "lab.example/more", "devices": [{"name": "x", "containerEdits": edits}]}
    bench.run("mkdir -p /run/cdi; cat >/run/cdi/more.json", stdin=json.dumps(spec))
    return ["lab.example/more=x"]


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


def test_even_root_inside_has_no_capability_and_cannot_reach_the_supervisor(bench):
    forge = f"(: >{SUPERVISOR}/verdict.json) 2>&1 | sed 's/.*: //'"
    state = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2 | sort -u"
    result = run(bench, open_command(f"{SUPERVISOR}/plan.json"), forge, state, "ls /proc/self/fd | xargs", user="root")
    assert lines(result) == [EACCES, EACCES, "0" * 16, "1", "0 1 2 3"]


def test_an_ioctl_reaches_a_granted_node(bench):
    # The device, /dev/zero, refuses it as no terminal; Landlock would have said "Permission denied".
    assert "ioctl" in lines(run(bench, "stty -F /dev/gpu0 || true"))[0]


def test_policy_mounts_and_cuda_compat_add_to_the_baseline(bench):
    changed = image(bench, "mkdir -m 1777 /tmp /data /scratch /other; echo x >/data/file")
    write = "(: >{}) 2>/dev/null && echo writes || echo refused".format
    script = [
        write(path)
        for path in ("/tmp/f", "/scratch/f", "/mnt/f", "/dev/stdout", "/data/f", "/other/f", "/proc/self/comm")
    ]
    options = {"image": changed, "mounts": [{"type": "tmpfs", "target": "/mnt"}]}
    options["policy"] = {"read_only": ["/data"], "read_write": ["/scratch"]}
    assert lines(run(bench, *script, "cat /data/file", **options)) == ["writes"] * 4 + ["refused"] * 3 + ["x"]
    assert lines(run(bench, script[-1], open_command(OUTSIDE_POLICY), cuda_compat=True)) == ["writes", OPENS]


def test_without_devices_there_is_landlock_and_no_cdi(bench):
    result = run(bench, open_command(OUTSIDE_POLICY), cdi_devices=[], read_only=True)
    assert lines(result) == [EACCES]
    assert {rule["origin"] for rule in result["rules"]} == {"baseline"}
    assert [mount["Type"] for mount in result["container"]["Mounts"]] == ["volume", "volume"]


def test_the_images_user_and_environment_reach_the_workload_and_not_the_supervisor(bench):
    script = """mkdir -p /home/app; chown 1200 /home/app; echo /bin/busybox >/etc/ld.so.preload
        echo app:x:1200:1300::/home/app:/bin/sh >/etc/passwd; echo extra:x:1400:app >/etc/group"""
    variables = ("ENV LD_PRELOAD=/bin/busybox LD_TRACE_LOADED_OBJECTS=1 PYTHONHOME=/x LC_ALL=de_DE", "USER app")
    changed = image(bench, script, *variables, "HEALTHCHECK CMD true")
    result = run(
        bench, "id -G; touch ~/f; echo $HOME $LD_PRELOAD $LC_ALL $SECRET", image=changed, env={"SECRET": "é x"}
    )
    # The loader would have complained in the output of what it couldn't preload.
    assert lines(result) == ["1300 44 1400", "/home/app /bin/busybox de_DE é x"]
    assert result["container"]["Config"]["Healthcheck"]["Test"] == ["NONE"]


@pytest.mark.parametrize(
    ("script", "instructions"),
    [
        ("mkdir -p /run /tmp/x; ln -s /tmp/x /run/benchlease", []),
        (f"mkdir -p /z/z/z/z/z; ln -s {SUPERVISOR}/cdi-specs/0 /z/z/z/z/z/z", ["VOLUME /z/z/z/z/z/z"]),
        ("ln -s /dev /opt", []),
        ("ln -s /sys/class /opt", []),
        ("mkdir /tmp /x; ln -s /x /tmp/link; ln -s /tmp/link /opt", []),
    ],
    ids=["link to the supervisor", "volume over the specs", "link to /dev", "link into /sys", "changeable link"],
)
def test_an_image_cannot_redirect_the_rules(bench, script, instructions):
    assert run(bench, "true", image=image(bench, script, *instructions))["code"] == "unsafe_path"


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ({"cdi_devices": ["lab.example/gpu=7"]}, "missing_device", "/etc/cdi"),
        ({"cdi_devices": ["gpu0"]}, "invalid_device_id", "gpu0"),
        ({"command": "nonesuch"}, "command_not_found", "nonesuch"),
        ({"policy": {"baseline": False}}, "command_not_executable", "sh"),
        ({"policy": {"read_only": ["/typo"]}}, "missing_path", "/typo"),
        ({"policy": {"read_write": ["/vendor"]}}, "policy_conflict", LIBRARY),
        ({"user": "nosuch"}, "unknown_user", "nosuch"),
        ({"env": {"PIN": 83}}, "invalid_option", "env.PIN"),
        ({"image": "lab/none", "pull": "never"}, "missing_image", "lab/none"),
        ({"image": "127.0.0.1:1/none"}, "missing_image", "can't pull"),
        ({"command": "false", "detach": False, "cleanup": True}, "workload_failed", "exited 1"),
        ({"docker_host": "unix:///run/none"}, "docker_unavailable", "/run/none"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_has_its_code_and_leaves_nothing(bench, options, code, cause):
    result = sandbox(bench, **options)
    assert (result["code"], cause in result["msg"], bool(result["hint"])) == (code, True, True), result


def test_specs_that_the_daemon_cannot_use_are_explained(bench):
    node = [{"path": "/dev/more", "hostPath": "/dev/lab/gpu1"}]
    assert "hostPath: this needs" in sandbox(bench, cdi_devices=add_spec(bench, "0.3.0", deviceNodes=node))["msg"]
    too_new = sandbox(bench, cdi_devices=add_spec(bench, "1.0.0", deviceNodes=node))
    assert (too_new["code"], "cdiVersion 1.0.0" in too_new["msg"]) == ("spec_mismatch", True)


def test_a_spec_that_is_a_link_is_not_read_from_the_image(bench):
    devices = add_spec(bench, additionalGids=[44])
    forged = bench.run("cd /run/cdi; mv more.json /srv; ln -s /srv/more.json; sed s/44/6/ more.json").stdout
    result = run(
        bench, "id -G", cdi_devices=devices, image=image(bench, f"mkdir /srv; echo '{forged}' >/srv/more.json")
    )
    assert (result["code"], "link out of its directory" in result["msg"]) == ("malformed_spec", True)


def test_a_mount_that_the_workload_could_chmod_is_a_conflict(bench):
    devices = add_spec(bench, mounts=[{"hostPath": "/etc/hostname", "containerPath": "/x", "options": ["bind"]}])
    assert run(bench, "true", cdi_devices=devices, user="0")["code"] == "policy_conflict"
    assert lines(run(bench, open_command("/x"), cdi_devices=devices)) == [OPENS]


def test_without_landlock_the_workload_never_runs(bare_bench):
    calls = ["landlock_create_ruleset"]
    profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": calls, "action": "SCMP_ACT_ERRNO"}]}
    bare_bench.run("cat >/etc/docker/seccomp.json", stdin=json.dumps(profile))
    bare_bench.run("cat >/etc/docker/daemon.json", stdin='{"seccomp-profile": "/etc/docker/seccomp.json"}')
    bare_bench.run("lab-import-busybox; mkdir -m 777 /srv/out")
    options = {"command": "touch /out/ran", "mounts": [{"type": "bind", "source": "/srv/out", "target": "/out"}]}
    assert sandbox(bare_bench, **options)["code"] == "cdi_unsupported"
    assert sandbox(bare_bench, cdi_devices=[], **options)["code"] == "landlock_unavailable"
    assert bare_bench.run("ls /srv/out; docker ps -aq").stdout == ""


def test_the_life_of_a_sandbox(bench):
    options = {"command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"], "env": {"KEY": "hunter2"}}
    options["cdi_devices"] = [GPU, "lab.example/gpu=1"]
    first = sandbox(bench, **options)["container"]["Id"]
    again = sandbox(bench, **options | {"cdi_devices": options["cdi_devices"][::-1]})
    assert (again["changed"], again["additional_gids"]) == (False, [44])

    assert sandbox(bench, **options | {"command": "nonesuch"})["code"] == "command_not_found"
    assert bench.run("docker inspect -f '{{.Id}} {{.State.Running}}' box").stdout.split() == [first, "true"]

    assert not sandbox(bench, **options, state="stopped")["container"]["State"]["Running"]
    restarted = sandbox(bench, **options)
    assert (restarted["changed"], restarted["container"]["Id"], restarted["rules"]) == (True, first, again["rules"])

    replaced = sandbox(bench, "--diff", **options | {"env": {"KEY": "hunter3"}})
    assert replaced["container"]["Id"] != first
    assert "hunter" not in json.dumps(replaced) + bench.run("journalctl").stdout
    assert sandbox(bench, state="absent")["changed"]


def test_a_rerun_returns_only_its_own_output(bench):
    assert [lines(sandbox(bench, command="echo once", detach=False)) for _ in range(2)] == [["once"], ["once"]]
    sandbox(bench, state="absent")


def test_someone_elses_container_is_never_touched(bench):
    bench.run("docker create --name box --label benchlease.confine.request={} lab/busybox")
    assert [sandbox(bench, state=state)["code"] for state in ("started", "absent")] == ["not_a_sandbox"] * 2
    bench.run("docker rm box")


@pytest.mark.skipif(not PUBLIC_SPECS.is_dir(), reason="the public CDI specs aren't in ../shared/cdi-specs")
@pytest.mark.parametrize(
    "name", ["nvidia-8gpu-2022.yaml", "nvidia-wsl2.yaml", "eve-jp5-jetson-orin-nano.yaml", "eve-jp6-jetson-orin.yaml"]
)
def test_cdi_resolve_gives_the_recorded_answers(bench, name):
    bench.run("mkdir -p /run/cdi; cat >/run/cdi/public.yaml", stdin=(PUBLIC_SPECS / "files" / name).read_text())
    for device, answer in json.loads((PUBLIC_SPECS / "expected.json").read_text())[name]["devices"].items():
        result = playbooks.task(bench, "cdi_resolve", {"cdi_devices": [device]})
        for kind in ("device_nodes", "mounts"):
            assert [entry["path"] for entry in result[kind]] == answer[kind]
        assert (result["additional_gids"], result["changed"]) == (answer["additional_gids"], False)
