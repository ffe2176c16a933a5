"""Sandboxes on a host like a real one with GPUs: the vendors' specs, numbers that change, leases and a reboot."""

import json
import shlex
from collections import defaultdict
from pathlib import Path

import pytest

from lab import modules
from lab.host import wait_until
from lab.probes import EACCES, EPERM, OPENS, open_command, try_open
from plugins.module_utils._benchlease.cdi import spec as specs
from tests.leases import BOARD, lease_of
from tests.sandboxes import IDLE, PODMAN, SUPERVISOR, add_spec, image, lines, run, sandbox, write_command

pytestmark = pytest.mark.long

CHECKOUT = Path(__file__).parents[2]
PUBLIC = CHECKOUT.parent / "shared/cdi-specs"
ENXIO = "No such device or address"  # The open got as far as looking for a driver.
IPC = ["nosuid", "nodev", "rbind", "rprivate", "noexec"]
MPS, SOCKET = "/tmp/nvidia-mps", "/run/nvidia-persistenced/socket"
TOPOLOGY = "sys/devices/virtual/kfd/kfd/topology"
# The valid ones that don't start, with the code and the cause.
REFUSED_BY_POLICY = {
    "intel-gpu.yaml": ("writable_directory", "/dev/dri/by-path"),
    "singularity-kmsg.json": ("writable_directory", "/tmpmountforkmsg"),
    "singularity-tmpmount.json": ("writable_directory", "/tmpmount13"),
    "podman-e2e.json": ("writable_file", "/dev/kmsg1"),
}
REFUSED = {
    **REFUSED_BY_POLICY,
    "cdi-schema-good-spec-example.json": ("unsafe_hook", "startContainer"),
    "rs-cdi-v1.1-good.yaml": ("spec_mismatch", "cdiVersion 1.1.0"),
}


@pytest.fixture(scope="module")
def with_tmp(bench):
    """An image with /tmp, on both engines."""
    bench.run("docker rm -f trainer")  # It would hold up the reboot.
    name = image(bench, "mkdir -p -m 1777 /tmp /var/tmp")
    bench.run(f"docker save {name} | podman load")
    return name


@pytest.fixture(autouse=True)
def no_spec_is_left(bench):
    yield
    bench.run("find /run/cdi -type f ! -name benchlease.json -delete")


def stand_in(bench, kinds):
    program = (CHECKOUT / "tests/stand_ins.py").read_text()
    bench.run(f"python3 -c {shlex.quote(program)}", stdin=json.dumps(kinds))


def vendors_spec(bench, kind, **edits):
    spec = {"cdiVersion": "0.6.0", "kind": kind, "devices": [{"name": "0", "containerEdits": edits}]}
    bench.run("cat >/run/cdi/vendor.json", stdin=json.dumps(spec))
    return [f"{kind}=0"]


def access_of(result, path):
    return [rule["access"] for rule in result["rules"] if rule["path"] == path]


def test_an_amd_gpu_comes_with_its_groups_and_its_topology(bench):
    def node(path, minor, gid, mode=0o660):
        bench.run(f"mkdir -p /dev/dri; mknod {path} c 61 {minor}")
        return {"path": path, "type": "c", "major": 61, "minor": minor, "fileMode": mode, "uid": 0, "gid": gid}

    nodes = [node("/dev/dri/card7", 7, 44), node("/dev/kfd", 0, 992), node("/dev/all", 1, 6, 0o666)]
    nodes.append(node("/dev/roots", 2, 0))
    # No bench has the driver, so a hook puts its files into the container's /sys.
    script = f"mount -t tmpfs none sys/devices/virtual; mkdir -p {TOPOLOGY}; : >{TOPOLOGY}/id; : >{TOPOLOGY}/../../../x"
    hook = {"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-ec", script], "env": ["PATH=/usr/bin"]}
    devices = vendors_spec(bench, "amd.com/gpu", deviceNodes=nodes, hooks=[hook])
    paths = [f"/{TOPOLOGY}/id", "/sys/devices/virtual/x", "/dev/dri/card7", "/dev/kfd", "/dev/roots"]

    result = run(bench, *map(open_command, paths), "id -G", cdi_devices=devices)
    assert lines(result) == [OPENS, EACCES, ENXIO, ENXIO, EACCES, "65534 44 992"]
    assert result["device_groups"] == [
        {"gid": 44, "origin": "node:/dev/dri/card7"},
        {"gid": 992, "origin": "node:/dev/kfd"},
    ]
    assert {"path": "/sys/devices/virtual/kfd", "access": "ro", "origin": "rocm_compat"} in result["rules"]
    assert result["warnings"] == ["uid 65534 can't open /dev/roots of /var/run/cdi/vendor.json: Permission denied"]
    assert result["landlock_features"]["truncate"] == (result["landlock_abi"] >= 3)
    assert lines(run(bench, open_command(paths[0]), cdi_devices=devices, rocm_compat="off")) == [EACCES]


def nvidia_spec(bench, *paths):
    stand_in(bench, {MPS: "directory", SOCKET: "socket"})
    mounts = [{"hostPath": path, "containerPath": path, "options": IPC} for path in paths]
    node = {"path": "/dev/nvidiactl", "hostPath": "/dev/lab/gpu0", "type": "c", "major": 1, "minor": 5}
    return vendors_spec(bench, "nvidia.com/gpu", mounts=mounts, deviceNodes=[node])


def test_on_docker_nvidias_ipc_mounts_are_read_only_even_for_root(bench, with_tmp):
    script = [write_command("/tmp/f"), write_command(f"{MPS}/f"), f"chmod 0 {SOCKET} {MPS} 2>&1 | sed 's/.*: //'"]
    script.append("grep -c ' /proc/sys proc ro' /proc/mounts")
    result = run(bench, *script, image=with_tmp, cdi_devices=nvidia_spec(bench, MPS, SOCKET), user="root")
    assert lines(result) == ["writes", "refused", "Read-only file system", "Read-only file system", "1"]
    assert [access_of(result, path) for path in ("/tmp", MPS, SOCKET)] == [["rw"], ["ro"], ["ro"]]
    assert result["warnings"] == []


def test_on_podman_the_rules_give_way_and_say_so(bench, with_tmp):
    options = {"image": with_tmp, "cdi_devices": nvidia_spec(bench, MPS, SOCKET), **PODMAN}
    script = [write_command(path) for path in ("/tmp/f", f"{MPS}/f", "$TMPDIR/f", "$HOME/g")]
    result = run(bench, *script, **options)
    assert (lines(result), access_of(result, "/tmp")) == (["refused", "refused", "writes", "writes"], ["ro"])
    assert [warning.startswith("/tmp is read-only") for warning in result["warnings"]] == [True]

    nvidia_spec(bench, SOCKET)
    result = sandbox(bench, command="true", detach=False, user="root", **options)
    assert (access_of(result, SOCKET), "could change its mode" in result["warnings"][0]) == (["connect"], True)
    context = bench.run(f"podman cp box:{SUPERVISOR}/cdi-context.json - | tar -xO; podman rm -v box >&2").stdout
    assert json.loads(context)["runtime"] == "podman"


def test_a_node_that_was_renumbered_stops_the_next_start(bench):
    bench.run("mknod -m 666 /dev/uvm c 62 0; ln -s uvm /dev/uvm-link; mknod /run/elsewhere c 62 9")
    node = {"path": "/dev/uvm", "hostPath": "/dev/uvm-link", "type": "c", "major": 62}
    unseen = {"path": "/dev/unseen", "hostPath": "/run/elsewhere", "type": "c", "major": 62, "minor": 9}
    hosts_own = f"{SUPERVISOR}/host-dev"
    script = [*map(open_command, ("/dev/uvm", f"{hosts_own}/uvm", hosts_own)), f"chmod 0 {hosts_own}/uvm 2>&1; true"]
    options = {"cdi_devices": add_spec(bench, deviceNodes=[node, unseen]), "user": "root", "cleanup": False}
    result = run(bench, *script, **options)
    assert lines(result) == [ENXIO, EACCES, EACCES, f"chmod: {hosts_own}/uvm: Read-only file system"]
    assert ["weren't compared with the host's for /run/elsewhere" in text for text in result["warnings"]] == [True]

    bench.run("rm /dev/uvm; mknod /dev/uvm c 63 0")
    refusal = run(bench, *script, **options)
    assert (refusal["code"], refusal["msg"].split()[0]) == ("stale_spec", "/var/run/cdi/more.json")
    assert "it is device 63:0, and the spec says 62:0" in refusal["msg"]
    gone = bench.run("rm /dev/uvm; docker start -a box; docker rm -v box").stderr
    assert "it doesn't exist) [stale_spec]" in gone


def test_why_names_the_holder_of_a_leased_node(bench):
    nodes = [{"path": "/dev/board", "hostPath": BOARD}, {"path": "/dev/ro", "hostPath": "/dev/uro", "permissions": "r"}]
    stand_in(bench, {"/dev/uro": "node"})
    sandbox(bench, command=IDLE, cdi_devices=add_spec(bench, deviceNodes=nodes))

    def obstacle(path):
        return json.loads(bench.run(f"benchlease sandbox why box {path} --json").stdout)["obstacle"]

    assert (obstacle("/dev/board"), obstacle("/dev/ro")) == (None, "the daemon doesn't let this container write it")
    bench.run("benchlease acquire kv260", "bob")  # A login of alice's would make /run/user/1000, which a spec mounts.
    assert obstacle("/dev/board").startswith("device 1:7 is closed to this sandbox: kv260 is leased by bob")
    bench.run("benchlease release kv260 --force; docker rm -fv box")


class PublicSpec:
    """A valid one, with a device that its recorded answers have."""

    def __init__(self, name, answers):
        self.name, self.device = name, next(iter(answers))
        spec = specs.load(str(PUBLIC / "files" / name), name)
        self.edits = [spec.edits, spec.devices[self.device]]
        self.nodes, self.mounts = (answers[self.device][key] for key in ("device_nodes", "mounts"))

    def host_paths(self):
        for edits in self.edits:
            yield from ((hook["path"], "program") for hook in edits.get("hooks", ()))
            yield from ((node.get("hostPath") or node["path"], "node") for node in edits.get("deviceNodes", ()))
            for path in (mount["hostPath"] for mount in edits.get("mounts", ())):
                kind = "directory" if path.endswith(("by-path", "/1000")) else "node" if "/dev/" in path else "file"
                yield path, "socket" if path.endswith("socket") else kind


def public_specs():
    if not PUBLIC.is_dir():
        pytest.skip("the public CDI specs aren't beside the checkout, in ../shared/cdi-specs")
    expected = json.loads((PUBLIC / "expected.json").read_text())
    return [PublicSpec(name, entry["devices"]) for name, entry in expected.items() if entry["valid"]]


def install(bench, batch):
    """Returns their devices."""
    bench.run("rm -f /run/cdi/public-*")
    for spec in batch:
        bench.run(f"cat >/run/cdi/public-{spec.name}", stdin=(PUBLIC / "files" / spec.name).read_text())
    stand_in(bench, {path: kind for spec in batch for path, kind in spec.host_paths()})
    return [spec.device for spec in batch]


def test_the_public_specs_start_with_the_default_policy(bench, with_tmp):
    by_kind = defaultdict(list)
    for spec in public_specs():
        by_kind[spec.device.partition("=")[0]] += [spec] * (spec.name not in REFUSED)
    # Specs of different kinds share a sandbox, to save time.
    while batch := [same.pop() for same in by_kind.values() if same]:
        nodes = sorted({path for spec in batch for path in spec.nodes})
        files = sorted({path for spec in batch for path in spec.mounts if not path.endswith("socket")})
        script = f"for path in {' '.join(nodes + files)}; do true <$path; done 2>&1 || true"
        result = run(bench, script, image=with_tmp, cdi_devices=install(bench, batch))
        assert [line.partition("can't open ")[2] for line in lines(result)] == [f"{path}: {ENXIO}" for path in nodes]
        assert result["warnings"] == []


@pytest.mark.parametrize("name", REFUSED)
def test_the_other_public_specs_are_refused_for_a_reason_in_the_manual(bench, name):
    devices = install(bench, [spec for spec in public_specs() if spec.name == name])
    if name in REFUSED_BY_POLICY:  # The supervisor's own code, without the time that a container takes.
        result = modules.run(bench, "cdi_resolve", {"cdi_devices": devices})
    else:
        result = run(bench, "true", cdi_devices=devices)
    code, cause = REFUSED[name]
    assert (result["code"], cause in result["msg"]) == (code, True), result
    assert f"`{code}`" in (CHECKOUT / "docs/cdi.md").read_text()


def test_after_a_reboot_sandboxes_come_back_when_their_spec_does(bench, with_tmp):
    def running(engine):
        return sorted(bench.run(f"{engine} ps --format '{{{{.Names}}}}'").stdout.split())

    def service(engine):
        return bench.run(f"systemctl show -P SubState benchlease-sandboxes-{engine}").stdout.strip()

    def set_up(**options):
        return modules.run(bench, "gpu_sandbox_host_setup", options)["changed"]

    edits = {"deviceNodes": [{"path": "/dev/more", "hostPath": "/dev/lab/gpu1"}]}
    options = {"image": with_tmp, "command": IDLE, "cdi_devices": add_spec(bench, **edits)}
    (warning,) = sandbox(bench, name="unwanted", restart_policy="always", **options)["warnings"]
    assert ("gpu_sandbox_host" in warning, set_up(), set_up()) == (True, True, False)
    leased = sandbox(bench, lease={"targets": ["kv260"]}, restart_policy="unless-stopped", **options)
    assert leased["warnings"] == []
    sandbox(bench, restart_policy="always", **options, **PODMAN)
    bench.run("systemctl enable docker podman-restart")

    bench.reboot()  # The spec was in /run.
    for engine in ("docker", "podman"):
        said = f"journalctl -u benchlease-sandboxes-{engine} -o cat"
        wait_until(lambda said=said: "box waits: " in bench.run(said).stdout, f"the first try with {engine}")
    assert running("docker") == running("podman") == []
    modules.run(bench, "docker_gpu_sandbox", {"name": "unwanted", "state": "stopped"})
    bench.run("systemctl stop benchlease-sandboxes-docker; benchlease release kv260 --force")
    add_spec(bench, **edits)
    bench.run("systemctl restart docker")
    wait_until(lambda: "box" in running("docker"), "the sandbox to come back")
    wait_until(lambda: service("docker") == service("podman") == "dead", "the services to finish")
    assert running("docker") == running("podman") == ["box"]
    assert (lease_of(bench)["label"], try_open(bench, BOARD, "bob")) == ("sandbox box", EPERM)

    bench.run("docker stop box; podman stop box; systemctl start benchlease-sandboxes-{docker,podman}")
    wait_until(lambda: service("docker") == service("podman") == "dead", "the services to finish")
    assert running("docker") == running("podman") == []
    assert set_up(state="absent")
    assert bench.run("find /etc/systemd /usr/lib -maxdepth 3 -name 'benchlease-sandboxes*'").stdout == ""
