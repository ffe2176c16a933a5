"""What holds for any input. For a long run: BENCHLEASE_FUZZ_EXAMPLES=200000 ./run-tests THIS_FILE"""

import json
import os
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plugins.module_utils._benchlease.cdi.resolve import resolve
from plugins.module_utils._benchlease.errors import BenchleaseError
from tests.cdi_cases import FIXTURES

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("BENCHLEASE_FUZZ_EXAMPLES", "300")),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
CHECKOUT = Path(__file__).parents[2]
DOCUMENTED_ERRORS = (CHECKOUT / "docs/troubleshooting.md").read_text()
DEVICE = "fixture.example/gpu=0"
FORBIDDEN = {"/", "/dev", "/proc", "/sys", "/run", "/usr", "/var/run", "/run/benchlease", "/run/benchlease/supervisor"}
TOKENS = [
    "[",
    "]",
    "{",
    "}",
    ": ",
    "- ",
    "\n",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "~",
    "'",
    '"',
    "\\",
    "\0",
    "1e999",
    "0x",
    "? ",
]

path_parts = st.sampled_from(["", "", ".", "..", "dev", "usr", "run", "var", "benchlease", "x", "\0"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def spec(path="/x"):
    edits = {
        "deviceNodes": [{"path": path, "hostPath": "/dev/null", "major": 1, "permissions": "r", "type": "c"}],
        "mounts": [{"containerPath": path, "hostPath": "/h", "options": ["ro"]}],
        "hooks": [{"hookName": "prestart", "path": "/h", "env": ["A=1"]}],
        "netDevices": [{"hostInterfaceName": "a", "name": "b"}],
        "intelRdt": {"closID": "c"},
        "additionalGids": [44],
    }
    devices = [{"name": "0", "annotations": {"a": "b"}, "containerEdits": edits}]
    return {"cdiVersion": "1.1.0", "kind": "fixture.example/gpu", "devices": devices}


def with_one_value_replaced(data, tree):
    if not isinstance(tree, dict | list) or data.draw(st.integers(0, 9)) == 9:
        return data.draw(values)
    key = data.draw(st.sampled_from(list(tree) if isinstance(tree, dict) else range(len(tree))))
    tree[key] = with_one_value_replaced(data, tree[key])
    return tree


def assert_safe_or_refused(options):
    try:
        result = resolve(options)
    except BenchleaseError as error:
        assert f"`{error.code}`" in DOCUMENTED_ERRORS
        assert error.msg
        assert error.hint
        return
    json.dumps(result, allow_nan=False)
    for path in (entry["path"] for entry in result["device_nodes"] + result["mounts"]):
        assert re.fullmatch(r"(/[^/\0]+)+", path)
        assert not {".", ".."} & set(path.split("/"))
        assert path not in FORBIDDEN


def check_spec(directory, content):
    (directory / "spec.yaml").write_bytes(content)
    assert_safe_or_refused({"spec_dirs": [str(directory)], "cdi_devices": [DEVICE]})


@seeded
@given(st.lists(path_parts, max_size=5))
def test_any_spelling_of_a_path(tmp_path, parts):
    check_spec(tmp_path, json.dumps(spec("/".join(parts))).encode())


@seeded
@given(st.data())
def test_any_value_in_any_field(tmp_path, data):
    check_spec(tmp_path, json.dumps(with_one_value_replaced(data, spec())).encode())


@seeded
@given(st.sampled_from(sorted(FIXTURES.glob("*/*.yaml"))), st.data())
def test_any_damage_to_the_text(tmp_path, file, data):
    content = bytearray(file.read_bytes())
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        patch = data.draw(st.sampled_from(TOKENS).map(str.encode) | st.binary(max_size=3))
        content[start : start + data.draw(st.integers(0, 8))] = patch
    check_spec(tmp_path, bytes(content))


@seeded
@given(st.data())
def test_any_context_file(tmp_path, data):
    directories = [{"path": str(FIXTURES / "native-single"), "source": "/etc/cdi"}]
    context = {"version": 1, "runtime": "docker", "selected_devices": [DEVICE], "spec_dirs": directories}
    (tmp_path / "context").write_text(json.dumps(with_one_value_replaced(data, context)))
    assert_safe_or_refused({"context": str(tmp_path / "context")})


@seeded
@given(st.from_regex(r"/dev/[a-z]{1,8}", fullmatch=True))
def test_exactly_what_the_spec_names_is_granted_even_for_a_known_vendor(tmp_path, path):
    (tmp_path / "spec.json").write_text(json.dumps(spec(path) | {"kind": "nvidia.com/gpu"}))
    result = resolve({"spec_dirs": [str(tmp_path)], "cdi_devices": ["nvidia.com/gpu=0"]})
    assert [entry["path"] for entry in result["device_nodes"] + result["mounts"]] == [path, path]


def test_only_one_file_names_a_gpus_node_or_library():
    for file in (x for x in (CHECKOUT / "plugins/module_utils").rglob("*.py") if x.name != "vendors.py"):
        assert not re.search(r"/dev/(nv|dri|dxg|kfd|accel)|lib(cuda|nv|dxcore)|/usr/lib/wsl", file.read_text()), file


@pytest.mark.parametrize("cause", ["expands to more than", "larger than"])
def test_a_bomb_and_a_huge_file_are_refused_in_little_memory(tmp_path, cause):
    with (tmp_path / "spec.yaml").open("w") as file:
        file.write("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)))
        if cause == "larger than":
            file.truncate(100 << 20)
    tracemalloc.start()
    (skipped,) = resolve({"spec_dirs": [str(tmp_path)]})["skipped_specs"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause in skipped["reason"]
    assert peak < 1 << 20
