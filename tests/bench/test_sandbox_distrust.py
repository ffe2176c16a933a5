"""Each way round the supervisor that an image or a workload has."""

import json

import pytest

from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import (
    IDLE,
    OUTSIDE_POLICY,
    SUPERVISOR,
    add_spec,
    execute,
    image,
    lines,
    run,
    sandbox,
    write_command,
)

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("nothing_is_left")]


def test_even_root_inside_has_no_capability_and_cannot_reach_the_supervisor(bench):
    forge = f"(: >{SUPERVISOR}/verdict.json) 2>&1 | sed 's/.*: //'"
    state = "grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2 | sort -u"
    result = run(bench, open_command(f"{SUPERVISOR}/plan.json"), forge, state, "ls /proc/self/fd | xargs", user="root")
    assert lines(result) == [EACCES, EACCES, "0" * 16, "1", "0 1 2 3"]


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
    [("true", ["ENV LD_PRELOAD={}"]), ("echo {} >/etc/ld.so.preload", [])],
    ids=["LD_PRELOAD", "ld.so.preload"],
)
def test_a_preloaded_library_runs_only_once_confined(bench, script, instructions):
    # This part of glibc creates the named file as soon as it is loaded.
    bench.run("lab-import-debian; rm -rf /srv/out; mkdir -m 777 /srv/out")
    library = bench.run("ls /usr/lib/*/libpcprofile.so").stdout.strip()
    instructions = [line.format(library) for line in (*instructions, "ENV PCPROFILE_OUTPUT=/out/loaded")]
    changed = image(bench, script.format(library), *instructions, base="lab/debian")
    mounts = [{"type": "bind", "source": "/srv/out", "target": "/out"}]
    assert lines(run(bench, open_command(OUTSIDE_POLICY), image=changed, mounts=mounts)) == [EACCES]
    assert bench.run("stat -c %u /srv/out/loaded").stdout == "65534\n", "the supervisor is root"


def test_the_search_path_in_a_python_does_not_lead_into_the_image(bench):
    bench.run("apt-get update && apt-get install -y patchelf")
    bench.run(
        "cp /usr/bin/python3 /usr/bin/python3-rpath; patchelf --force-rpath --set-rpath /x /usr/bin/python3-rpath"
    )
    changed = image(bench, "mkdir /x; echo broken >/x/libm.so.6")
    flags = ("-e", "ansible_python_interpreter=/usr/bin/python3-rpath")
    assert lines(sandbox(bench, *flags, image=changed, command="echo ran", detach=False, cleanup=True)) == ["ran"]


def test_a_health_check_never_runs(bench):
    check = f"HEALTHCHECK --interval=100ms CMD cat {OUTSIDE_POLICY} >/tmp/leak"
    changed = image(bench, "mkdir -m 1777 /tmp", check)
    sandbox(bench, image=changed, command=IDLE)
    # It outlasts a plain container's first check, however slow the machine is.
    bench.run(f"docker run --rm --network none {changed} timeout 60 sh -c 'until [ -s /tmp/leak ]; do sleep 0.1; done'")
    assert lines(execute(bench, "ls /tmp")) == []
    sandbox(bench, state="absent")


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


@pytest.mark.parametrize("covered", [SUPERVISOR, f"{SUPERVISOR}/cdi-specs/0/more"])
def test_an_image_cannot_forge_the_verdict(bench, covered):
    forged = json.dumps({"rules": [], "additional_gids": [], "landlock_abi": 99})
    script = f"""mkdir -p {covered} /z/z/z/z/z/z; ln -s {covered} /z/z/z/z/z/z/z
        printf '\\n%s\\n' '{forged}' >{covered}/verdict.json"""
    bench.run("mkdir -p /etc/cdi/more")
    assert sandbox(bench, image=image(bench, script, "VOLUME /z/z/z/z/z/z/z"), command=IDLE)["code"] == "unsafe_path"


def test_a_workload_cannot_forge_an_error(bench):
    forged = "echo 'benchlease: forged [missing_device]' >&2; echo 'benchlease: hint' >&2; exit 125"
    assert run(bench, forged)["code"] == "workload_failed"


def test_a_rules_path_that_became_a_link_stops_the_restart(bench):
    changed = image(bench, "mkdir -m 1777 /tmp; mkdir -m 777 /tmp/work /tmp/work/out /secret; echo x >/secret/f")
    swap = "rmdir /tmp/work/out && ln -s /secret /tmp/work/out"
    options = {"image": changed, "policy": {"read_write": ["/tmp/work/out"]}, "command": IDLE}
    sandbox(bench, **options)
    assert lines(execute(bench, swap, open_command("/secret/f"))) == [EACCES]
    assert lines(execute(bench, open_command("/secret/f"))) == [EACCES], "nor does a later exec follow it"

    assert bench.run("docker restart box >/dev/null; docker wait box").stdout == "125\n"
    refusal = sandbox(bench, **options)
    assert (refusal["code"], "/tmp/work/out" in refusal["msg"]) == ("unsafe_path", True)
    sandbox(bench, state="absent")


def test_a_mount_steered_over_the_supervisors_code_stops_the_restart(bench):
    script = "mkdir -m 1777 /tmp; mkdir -m 777 /tmp/own /tmp/d /z; ln -s /tmp/own /tmp/d/link; ln -s /tmp/d/link /z/v"
    options = {"image": image(bench, script, "VOLUME /z/v"), "command": IDLE, "user": "root"}
    shown = sandbox(bench, **options)["container"]
    entrypoint = bench.run("docker inspect -f '{{.Path}}' box").stdout.strip()
    _, runtime, private, secret, _ = entrypoint.split("/")
    assert secret not in json.dumps(shown)

    # Whatever the workload can read, during an exec too, lacks the name that it would need.
    spy = "until [ -e /tmp/stop ]; do cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ /proc/[0-9]*/maps; done"
    spy += " 2>&1 | tr '\\0' '\\n' | sort -u"
    probes = f"cat /{runtime}/current /proc/self/mountinfo; ls /{runtime}/{private}; inotifyd - /{runtime}/{private}"
    visits = "for _ in 1 2 3 4 5; do benchlease sandbox exec box -- true; done"
    watch = f'benchlease sandbox exec box -- sh -c "{spy}; ({probes}) 2>&1"'
    seen = bench.run(f"{watch} & {visits}; docker exec box touch /tmp/stop; wait").stdout
    assert ("./loader" in seen, runtime in seen, secret in seen) == (True, True, False)

    plant = (
        f"mkdir /tmp/own/{private}; printf '#!/bin/sh\\ntouch /tmp/escaped' >/tmp/own/loader; chmod +x /tmp/own/loader"
    )
    lines(execute(bench, plant, f"rm /tmp/d/link; ln -s /{runtime} /tmp/d/link"))
    assert "no such file" in bench.run("docker restart box", check=False).stderr
    refusal = sandbox(bench, **options)
    assert ("code" in refusal, secret in json.dumps(refusal)) == (True, False)
    bench.run("docker rm -v box")


def test_the_image_cannot_make_the_tasks_user_root(bench):
    changed = image(bench, "echo app:x:0:0::/:/bin/sh >/etc/passwd", "USER app")
    assert run(bench, "true", image=changed, user="app")["code"] == "unknown_user"
    assert lines(run(bench, "id -u", image=changed)) == ["65534"]


def test_a_spec_that_is_a_link_is_not_read_from_the_image(bench):
    devices = add_spec(bench, additionalGids=[44])
    forged = bench.run("cd /run/cdi; mv more.json /srv; ln -s /srv/more.json; sed s/44/6/ more.json").stdout
    result = run(
        bench, "id -G", cdi_devices=devices, image=image(bench, f"mkdir /srv; echo '{forged}' >/srv/more.json")
    )
    assert (result["code"], "link out of its directory" in result["msg"]) == ("malformed_spec", True)


def test_a_mount_that_the_workload_could_chmod_is_a_conflict(bench):
    bench.run("mkdir -p /srv/firmware; install -m 644 -o 1200 /etc/hostname /srv/firmware/blob")
    devices = add_spec(bench, mounts=[{"hostPath": "/srv/firmware", "containerPath": "/x", "options": ["bind"]}])
    chmod = "chmod 666 /x/blob 2>&1 | sed 's/.*: //'"
    for user, owned in (("0", "owns /x and"), ("1200", "owns /x/blob and")):
        refusal = run(bench, chmod, cdi_devices=devices, user=user)
        assert (refusal["code"], owned in refusal["msg"]) == ("policy_conflict", True)
    assert lines(run(bench, chmod, open_command("/x/blob"), cdi_devices=devices)) == ["Operation not permitted", OPENS]
    assert lines(run(bench, chmod, cdi_devices=devices, user="1200", read_only=True)) == ["Read-only file system"]
    assert bench.run("stat -c %a /srv/firmware/blob").stdout == "644\n"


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


def of_the_image(result):
    return {rule["path"]: rule["access"] for rule in result["rules"] if rule["origin"] == "image"}


def test_nothing_that_an_image_names_reaches_the_supervisor_the_kernel_or_a_hooks_mount(bench):
    mount_secret = "mount --bind /srv/secret host/secret"
    hook = {"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-c", mount_secret]}
    bench.run("mkdir -p /srv/secret; touch /srv/secret/key")
    forbidden = [SUPERVISOR, "/run", "/run/benchlease", "/", "/sys", "/sys/class", "/dev", "/proc/self/root", "/host"]
    links = [f"/link{number}" for number in range(len(forbidden))]
    script = [
        *(f"ln -s {path} {link}" for path, link in zip(forbidden, links, strict=True)),
        "mkdir -p /host/secret /run /v/bin; mknod -m 777 /node c 1 5; mkfifo -m 777 /fifo.sh",
        f"ln -s /sys/class/net /docker-entrypoint.d; ln -s /sys /run/scratch; ln -s {OUTSIDE_POLICY} /handler.py",
        "echo 'home = /sys/class' >/v/pyvenv.cfg; echo app:x:0:0::/sys/class:/bin/sh >/etc/passwd",
        f"printf '#!/bin/sh\\n# /handler.py /fifo.sh {SUPERVISOR}/loader.sh\\nsh -c \"$1\"' >/go.sh; chmod +x /go.sh",
    ]
    named = ":".join([*forbidden, *links, "/node", "/host/secret", "/v/bin", "/../sys/class", "/proc/self/exe"])
    instructions = f"ENV PATH=/bin:{named} PYTHONPATH={named}", "WORKDIR /link5", 'ENTRYPOINT ["/go.sh"]'
    denied = [OUTSIDE_POLICY, f"{SUPERVISOR}/plan.json", "/node", "/host/secret/key"]
    options = {"image": image(bench, "\n".join(script), *instructions), "cdi_devices": add_spec(bench, hooks=[hook])}
    options |= {"command": ["\n".join(map(open_command, denied)), *denied, *links], "user": "root"}
    for policy in ({}, {"read_image": True}):
        result = run(bench, **options, policy=policy)
        assert (lines(result), of_the_image(result)) == ([EACCES] * 4, {"/go.sh": "ro", "/v": "ro"})


def test_an_images_writable_places_yield_to_what_is_read_only(bench):
    bench.run("mkdir -p /srv/vendor/sub; chmod 777 /srv/vendor/sub; install -m 666 /dev/null /srv/state")
    mounts = [
        {"hostPath": "/srv/vendor", "containerPath": "/vendor", "options": ["bind"]},
        {"hostPath": "/srv/state", "containerPath": "/one/state", "options": ["bind"]},
    ]
    script = "mkdir -m 777 /one /two /two/config /three /four /four/home; chown 7 /four/home"
    script += "; echo app:x:7:7::/four/home:/bin/sh >/etc/passwd"
    changed = image(bench, script, "WORKDIR /vendor/sub", "VOLUME /two /three", "USER app")
    written = ("/vendor/sub/f", "/one/state", "/two/config/f", "/four/home/f", "/three/f")
    options = {"cdi_devices": add_spec(bench, mounts=mounts), "policy": {"read_only": ["/two/config", "/four"]}}
    result = run(bench, *map(write_command, written), image=changed, **options)
    assert lines(result) == ["refused"] * 4 + ["writes"]
    assert [path for path, access in of_the_image(result).items() if access == "rw"] == ["/three"]
    result = run(bench, write_command("/one/state"), image=changed, working_dir="/one", **options)
    assert lines(result) == ["refused"]
    assert "/one (image) is read-only in this sandbox, since /one/state" in str(result["warnings"])


def test_a_workload_cannot_name_more_for_its_next_start(bench):
    script = "mkdir -m 777 /app /app/bin /app/out /secret; echo x >/secret/f; ln -s /app/out /app/result"
    changed = image(bench, script, "WORKDIR /app", "ENV PATH=/bin:/app/bin:/app/later")
    sandbox(bench, image=changed, command=IDLE)
    lines(execute(bench, "rmdir bin; ln -s /secret bin; ln -s /secret later"))
    bench.run("docker restart box")
    assert lines(execute(bench, open_command("/secret/f"))) == [EACCES]

    options = {"image": changed, "command": IDLE, "policy": {"read_write": ["/app/out"]}}
    sandbox(bench, **options)
    lines(execute(bench, "rmdir out; ln -s /secret out"))
    assert bench.run("docker restart box >/dev/null; docker wait box").stdout == "125\n"
    assert sandbox(bench, **options)["code"] == "unsafe_path"
    sandbox(bench, state="absent")


def test_an_image_cannot_bring_a_node_of_a_device_that_is_passed_but_not_selected(bench):
    hook = {"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-c", "mknod -m 666 dev/other c 240 7"]}
    devices = add_spec(bench, hooks=[hook])
    changed = image(bench, "mkdir -p /app/deep; mknod -m 666 /app/deep/node c 240 7", "WORKDIR /app")
    refusal = run(bench, "true", image=changed, cdi_devices=devices)
    assert (refusal["code"], "/app/deep/node" in refusal["msg"]) == ("unsafe_path", True)
    assert lines(run(bench, "echo ran", cdi_devices=devices)) == ["ran"]


def test_a_hook_that_would_run_the_images_program_never_does(bench):
    bench.run("rm -rf /srv/out; mkdir -m 777 /srv/out")
    hook = {"hookName": "startContainer", "path": "/bin/touch", "args": ["touch", "/out/ran"]}
    devices, mounts = add_spec(bench, hooks=[hook]), [{"type": "bind", "source": "/srv/out", "target": "/out"}]
    assert run(bench, "true", cdi_devices=devices, mounts=mounts)["code"] == "unsafe_hook"
    assert lines(run(bench, "ls /out", mounts=mounts)) == [], "and a device of another spec isn't refused"


def test_the_init_is_confined_and_keeps_its_secrets_even_from_root(bench):
    closed = ("/proc/1/environ", "/proc/1/maps", "/proc/1/mem", "/proc/1/exe")
    script = [
        "tr -d '\\0' </proc/1/cmdline; echo; grep -E '^(Cap|NoNewPrivs)' /proc/1/status | cut -f2 | sort -u",
        *(f"head -c1 {path} >/dev/null 2>&1 && echo reads || echo refused" for path in closed),
        "kill -0 1 && echo in one domain",
    ]
    said = ["benchlease-init", "0" * 16, "1", *["refused"] * 4, "in one domain"]
    assert lines(run(bench, *script, user="root")) == said
