"""The resolver's rules, on specs written here."""

import json
import os

import pytest
import yaml

from plugins.module_utils._benchlease.cdi.context import Context
from plugins.module_utils._benchlease.cdi.resolve import resolve
from plugins.module_utils._benchlease.errors import BenchleaseError
from tests.cdi_cases import each_case

GPU = "lab.example/gpu=0"


def spec(shared=None, **edits):
    devices = [{"name": "0", "containerEdits": edits or {"deviceNodes": [{"path": "/dev/gpu0"}]}}]
    return {"cdiVersion": "0.7.0", "kind": "lab.example/gpu", "containerEdits": shared, "devices": devices}


def mount(path, *options, host="/nonexistent"):
    return {"hostPath": str(host), "containerPath": path, "options": list(options)}


def write(directory, content, name="spec.yaml"):
    directory.mkdir(exist_ok=True)
    (directory / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
    return directory


def resolved(*directories, device=GPU, **policy):
    return resolve({"spec_dirs": list(map(str, directories)), "cdi_devices": [device], "policy": policy})


def refusal(*directories, **options):
    with pytest.raises(BenchleaseError) as raised:
        resolved(*directories, **options)
    return raised.value


@each_case
def test_fixture(case):
    try:
        result = resolve(case.options | {"spec_dirs": [str(case.directory)]})
    except BenchleaseError as error:
        result = error.as_dict()
    case.check(result)


def test_shared_and_own_edits_add_up(tmp_path):
    shared = {"mounts": [mount("/lib//a.so")], "additionalGids": [0, 44], "env": ["A=1"]}
    nodes = [{"path": f"/dev/{letters or 'all'}", "permissions": letters} for letters in ("", "m", "mw", "none", "r")]
    result = resolved(write(tmp_path, spec(shared, deviceNodes=nodes)))
    assert [node["access"] for node in result["device_nodes"]] == ["rw", "none", "w", "none", "r"]
    assert result["mounts"] == [{"path": "/lib/a.so", "access": "ro"}]
    assert result["additional_gids"] == [44]
    assert result["ignored"] == [{"file": str(tmp_path / "spec.yaml"), "field": "env", "value": ["A=1"]}]


def test_the_later_directory_wins(tmp_path):
    early = write(tmp_path / "early", spec())
    late = write(tmp_path / "late", spec(deviceNodes=[{"path": "/dev/late"}]))
    assert resolved(early, tmp_path / "missing", late)["device_nodes"] == [{"path": "/dev/late", "access": "rw"}]


def test_a_clash_in_one_directory_is_not_healed_by_another(tmp_path):
    early = write(write(tmp_path / "early", spec()), spec(), "twin.json")
    error = refusal(early, write(tmp_path / "late", spec()))
    assert error.code == "ambiguous_device"
    assert "spec.yaml (line 5, devices[0].name) and " in error.msg


def test_unresolved_ids_are_explained(tmp_path):
    assert refusal(tmp_path, device="lab.example/gpu").code == "invalid_device_id"
    assert refusal(tmp_path).code == "missing_specs"
    error = refusal(write(tmp_path, spec()), device="lab.example/gpu=1")
    assert (error.code, GPU in error.hint, str(tmp_path) in error.msg) == ("missing_device", True, True)
    error = refusal(write(tmp_path, spec(deviceNodes=[{"path": "/dev/x", "permissions": "rx"}])))
    assert error.code == "malformed_spec"
    assert "spec.yaml: line 9, devices[0].containerEdits.deviceNodes[0].permissions" in error.msg


@pytest.mark.parametrize("path", ["lib/a", "/a/../b", "/", "//dev/", "/./proc", "/sys", "/run", "/var/run", "/usr/."])
def test_unsafe_paths(tmp_path, path):
    assert refusal(write(tmp_path, spec(mounts=[mount(path)]))).code == "unsafe_path"


def test_writing_needs_an_exact_opt_in_and_never_covers_a_directory(tmp_path):
    write(tmp_path, spec(mounts=[mount("/data/file", "rw")]))
    assert refusal(tmp_path, read_write=["/data"]).code == "writable_file"
    assert refusal(tmp_path, read_only=["/data/file"]).code == "policy_conflict"
    assert resolved(tmp_path, read_write=["/data/file"])["mounts"][0]["access"] == "rw"
    write(tmp_path, spec(mounts=[mount("/data", "rw", host=tmp_path)]))
    assert refusal(tmp_path, read_write=["/data"]).code == "writable_directory"
    assert resolved(tmp_path, accept_read_only=["/data"])["mounts"][0]["access"] == "ro"


def test_conflicts(tmp_path):
    write(tmp_path, spec({"mounts": [mount("/a", "ro")]}, mounts=[mount("/a/", "rw")]))
    assert refusal(tmp_path).code == "access_conflict"
    write(tmp_path, spec(mounts=[mount("/data/a", "ro")]))
    assert refusal(tmp_path, read_write=["/data"]).code == "policy_conflict"
    assert refusal(tmp_path, read_only=["/run/benchlease"]).code == "policy_conflict"


def test_stale_specs_are_called_stale(tmp_path):
    nodes = [{"path": "/dev/null", "major": 1, "minor": 3}, {"path": "/dev/zero", "major": 9, "minor": 9}]
    result = resolved(write(tmp_path, spec(deviceNodes=nodes, mounts=[mount("/a")])))
    stale, (warning,) = result["stale"], result["warnings"]
    assert f"cdi generate --output={tmp_path}/spec.yaml" in warning
    assert {entry["host_path"]: entry["reason"] for entry in stale} == {
        "/dev/zero": "it is device 1:5, and the spec says 9:9",
        "/nonexistent": "it doesn't exist",
    }


def test_odd_files_are_skipped_with_a_reason(tmp_path):
    write(tmp_path, spec())
    os.mkfifo(tmp_path / "fifo.yaml")
    (tmp_path / "dangling.yaml").symlink_to("nowhere")
    (tmp_path / "folder.json").mkdir()
    write(tmp_path, "[" * 40 + "]" * 40, "deep.yaml")
    reasons = [entry["reason"] for entry in resolved(tmp_path)["skipped_specs"]]
    causes = ["can't be read", "nests deeper", "isn't a regular file", "isn't a regular file"]
    assert [cause in reason for cause, reason in zip(causes, reasons, strict=True)] == [True] * 4


def test_a_context_file_names_devices_and_directories(tmp_path):
    directories = [{"path": str(write(tmp_path / "0", spec())), "source": "/etc/elsewhere"}]
    stored = {"version": 1, "runtime": "any", "selected_devices": [GPU], "spec_dirs": directories}
    assert json.loads(Context("any", [GPU], directories).dump()) == stored
    context = tmp_path / "context.json"
    context.write_text(json.dumps(stored), encoding="utf-8-sig")
    assert resolve({"context": str(context)})["specs"] == ["/etc/elsewhere/spec.yaml"]
    context.write_text(json.dumps(stored | {"version": 2}))
    with pytest.raises(BenchleaseError, match="version 2"):
        resolve({"context": str(context)})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows(tmp_path, encoding):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec()), encoding=encoding, newline="\r\n")
    assert resolved(tmp_path)["available"] == [GPU]


@pytest.mark.parametrize("name", ["spec.yml", "SPEC.YAML"])
def test_a_file_that_the_daemon_passes_over_for_its_name_is_pointed_out(tmp_path, name):
    assert f"rename {tmp_path / name}" in refusal(write(tmp_path, spec(), name)).hint


def test_a_directory_that_is_a_link_is_not_read_as_by_the_daemon(tmp_path):
    (tmp_path / "link").symlink_to(write(tmp_path / "real", spec()))
    assert "only real directories" in refusal(tmp_path / "link").msg


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "devices: [{name: 1e3, containerEdits: &e {env: [A=1]}}, {name: 08, containerEdits: {<<: *e}}]",
            ["1000", "8"],
        ),
        ("devices: [&d {name: a, containerEdits: {env: [A=1]}}, {<<: *d, name: b}]", []),
        ("devices: [{name: a, containerEdits: &e {env: [A=1]}}, {name: b, containerEdits: {'<<': *e}}]", []),
        ("devices: [{name: !!str 010, Name: b, containerEdits: {env: [A=1], Env: [x]}}]", ["010"]),
        (r'devices: [{name: a, containerEdits: {env: ["A=\/"]}}]', []),
        (r'devices: [{name: a, containerEdits: {env: ["A=\\/", B=\/]}}]', ["a"]),
        ("devices: [{name: a, containerEdits: {Env: [A=1], env: [A=1, x]}}]", []),
        ("devices: [{name: 1.0000002980232239, containerEdits: {env: [A=1]}}]", ["1.0000002"]),
        ("devices: [{name: 1e39, containerEdits: {env: [A=1]}}]", []),
        ("devices: [{name: 3.4028234e38, containerEdits: {env: [A=1]}}]", []),
        ("devices: [{name: 1234567.0, containerEdits: {env: [A=1]}}]", []),
    ],
)
def test_yaml_is_read_as_the_daemon_reads_it(tmp_path, text, names):
    write(tmp_path, f"cdiVersion: 0.7.0\nkind: lab.example/gpu\n{text}")
    assert resolve({"spec_dirs": [str(tmp_path)]})["available"] == [f"lab.example/gpu={name}" for name in names]


@pytest.mark.parametrize(
    ("permissions", "option", "is_conflict"),
    [("rw", "ro", True), ("r", "rw", True), ("rw", "rw", False), ("r", "ro", False)],
)
def test_a_node_and_a_mount_at_one_path_must_agree(tmp_path, permissions, option, is_conflict):
    write(
        tmp_path, spec(deviceNodes=[{"path": "/dev/x", "permissions": permissions}], mounts=[mount("/dev/x", option)])
    )
    policy = {"read_write": ["/dev/x"]} if option == "rw" else {}
    if is_conflict:
        error = refusal(tmp_path, **policy)
        assert (error.code, "deviceNodes[0]" in error.msg, "mounts[0]" in error.msg) == ("access_conflict", True, True)
    else:
        assert resolved(tmp_path, **policy)["mounts"] == [{"path": "/dev/x", "access": option}]
