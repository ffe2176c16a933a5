"""Daemons on another bench, over TLS and ssh, and Podman."""

import os

import pytest

from lab import new_bench
from lab.network import tunnel
from lab.probes import EACCES, OPENS, open_command
from tests.sandboxes import (
    IDLE,
    LIBRARY,
    OUTSIDE_POLICY,
    PODMAN,
    SUPERVISOR,
    execute,
    image,
    inventory,
    lines,
    run,
    sandbox,
)

pytestmark = pytest.mark.long

PROBE = [*map(open_command, ("/dev/gpu0", OUTSIDE_POLICY, SUPERVISOR)), f"cat {LIBRARY}", "id -G"]
CONFINED = [OPENS, EACCES, EACCES, "stand-in GPU library", "65534 44"]
MAKE_CERTIFICATES = """mkdir /srv/tls; cd /srv/tls
new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }
new -subj /CN=lab -keyout ca.key -out ca.pem
new -subj /CN=stranger -keyout stranger.key -out stranger.pem
new -subj /CN=gpu -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1,DNS:gpu
"""
LISTEN = (
    "-H 127.0.0.1:2376 --tlsverify --tlscacert /srv/tls/ca.pem --tlscert /srv/tls/cert.pem --tlskey /srv/tls/key.pem"
)
TLS = {
    "docker_host": "tcp://127.0.0.1:2376",
    "ca_path": "/srv/tls/ca.pem",
    "client_cert": "/srv/tls/cert.pem",
    "client_key": "/srv/tls/key.pem",
}
SSH = {"docker_host": "ssh://root@127.0.0.1:2222"}


@pytest.fixture(scope="module")
def remote(bench):
    """Another bench, with the only image, spec and library. Its ports 2376 and 22 are `bench`'s 2376 and 2222."""
    with new_bench(f"remote-{os.getpid()}") as far, tunnel(bench, 2376, far, 2376), tunnel(bench, 2222, far, 22):
        far.run(MAKE_CERTIFICATES)
        far.run(f"echo 'DOCKER_OPTS={LISTEN}' >/etc/default/docker; lab-import-busybox; docker tag lab/busybox far")
        far.run("sed -i s/lab.example/far.example/ /etc/cdi/lab.yaml")
        bench.run("tar -C /srv -x", stdin=far.run("tar -C /srv -c tls").stdout)
        key = bench.run("ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519; cat .ssh/id_ed25519.pub").stdout
        far.run("cat >>.ssh/authorized_keys", stdin=key)
        bench.run("ssh-keyscan -p 2222 127.0.0.1 >.ssh/known_hosts")
        yield far


@pytest.mark.parametrize("connection", [TLS, SSH, SSH | {"use_ssh_client": True}], ids=["TLS", "paramiko", "ssh"])
def test_a_daemon_on_another_bench(bench, remote, connection):
    options = {"image": "far", "cdi_devices": ["far.example/gpu=0"], **connection}
    if connection == SSH:
        assert sandbox(bench, **options)["code"] == "missing_dependency"
    if connection != TLS:
        bench.run("apt-get update && apt-get install -y python3-paramiko")
    assert lines(run(bench, *PROBE, **options)) == CONFINED

    made = sandbox(bench, command=IDLE, **options)
    binds = {mount["Source"] for mount in made["container"]["Mounts"] if mount["Type"] == "bind"}
    assert binds == {"/etc/cdi", "/var/run/cdi", "/dev"}
    assert not sandbox(bench, command=IDLE, **options)["changed"]
    assert lines(execute(bench, *PROBE, "cat", stdin="typed", **connection)) == [*CONFINED, "typed"]
    assert bench.run(f"DOCKER_HOST={SSH['docker_host']} benchlease sandbox exec box -- id -G").stdout == "65534 44\n"
    sandbox(bench, state="absent", **connection)
    assert remote.run("docker ps -aq; docker volume ls -q").stdout == ""


@pytest.mark.parametrize(
    ("change", "is_accepted"),
    [
        ({"ca_path": "/srv/tls/stranger.pem"}, False),
        ({"ca_path": "/srv/tls/stranger.pem", "validate_certs": False}, True),
        ({"tls_hostname": "gpu"}, True),
        ({"tls_hostname": "other"}, False),
    ],
)
def test_the_daemons_certificate_is_checked_by_default(bench, remote, change, is_accepted):
    result = sandbox(bench, state="absent", **TLS | change)
    assert result.get("code") == (None if is_accepted else "docker_unavailable"), result
    assert is_accepted or "certificate" in result["msg"].lower() or "hostname" in result["msg"]


def test_a_daemon_of_another_architecture(bench, remote):
    # With this personality, the kernel tells the task's Python that it is on a 32-bit machine.
    bench.run("printf '#!/bin/sh\\nexec linux32 /usr/bin/python3 \"$@\"' >/srv/python32; chmod +x /srv/python32")
    result = sandbox(bench, "-e", "ansible_python_interpreter=/srv/python32", image="far", **TLS)
    assert result["code"] == "architecture_mismatch"
    assert all(name in result["msg"] for name in bench.run("uname -m; linux32 uname -m").stdout.split())
    assert inventory(remote) == ""


def test_a_lease_needs_the_daemon_of_the_tasks_own_host(bench, remote):
    result = sandbox(bench, image="far", lease={"targets": ["kv260"]}, **TLS)
    assert (result["code"], "daemon's host" in result["hint"], inventory(remote)) == ("lease_unsupported", True, "")


def for_podman(bench, name):
    bench.run(f"docker save {name} | podman load")
    return name


def test_podman(bench):
    changed = image(bench, "echo /bin/busybox >/etc/ld.so.preload", "ENV LD_PRELOAD=/bin/busybox")
    options = {"image": for_podman(bench, changed), "env": {"KEY": "hunter2"}, **PODMAN}
    assert sandbox(bench, **options | {"spec_dirs": None})["code"] == "cdi_unsupported"
    assert sandbox(bench, **options, cdi_devices=["lab.example/gpu=7"])["code"] == "missing_device"
    assert lines(run(bench, *PROBE, "echo $LD_PRELOAD $KEY", **options)) == [*CONFINED, "/bin/busybox hunter2"]
    assert inventory(bench, "podman") == ""

    options |= {"command": IDLE, "read_only": True}
    assert [sandbox(bench, **options)["changed"] for _ in range(2)] == [True, False]
    assert sandbox(bench, **options | {"env": {"KEY": "hunter3"}})["replaced_because"] == ["env.KEY"]
    assert lines(execute(bench, *PROBE, "cat", stdin="typed", docker_host=PODMAN["docker_host"])) == [
        *CONFINED,
        "typed",
    ]
    bench.run("mkdir /srv/bin; ln -s /usr/bin/podman /srv/bin")
    alone = "podman restart box >/dev/null; PATH=/srv/bin /usr/local/bin/benchlease sandbox"
    assert bench.run(f"{alone} exec box -- id -G").stdout == "65534 44\n"
    assert "cdi:/etc/cdi/lab.yaml" in bench.run(f"{alone} why box /dev/gpu0").stdout
    sandbox(bench, state="absent", **PODMAN)
    assert bench.run("podman ps -aq; podman volume ls -q").stdout == ""


def test_podman_lets_an_image_mount_over_proc_and_the_supervisor_notices(bench):
    changed = for_podman(bench, image(bench, "mkdir -p /z; ln -s /proc /z/v", "VOLUME /z/v"))
    result = run(bench, "echo ran", image=changed, **PODMAN)
    assert (result["code"], result["msg"].split()[0]) == ("unsafe_path", "/proc")
    assert inventory(bench, "podman") == ""
