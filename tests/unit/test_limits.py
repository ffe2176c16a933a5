"""Any settings give a configuration or a named error. Each stated size works, and one past it is refused."""

import json
import resource
import subprocess
import sys

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lab.host import CHECKOUT
from plugins.module_utils._benchlease.config import settings as bench_settings
from plugins.module_utils._benchlease.config import settings_file, target_settings
from plugins.module_utils._benchlease.errors import BenchleaseError
from tests.faults import LONG

WORDS = [
    "kv260",
    "/dev/null",
    "0403:6010",
    "1-2.3",
    "10m",
    "3000-3005",
    "a, b",
    "%fpga",
    "x.service",
    "v.com/gpu=0",
    "",
]
KEYS = st.sampled_from([*target_settings.KEYS, "serial", "id", "port", "kv260", "gpu"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS) | st.text(max_size=12)
VALUES = st.recursive(
    SCALARS, lambda x: st.lists(x, max_size=3) | st.dictionaries(KEYS | SCALARS, x, max_size=2), max_leaves=4
)
TARGETS = st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES, max_size=3).map({"holds": "a"}.__or__), max_size=2)
OPTIONS = st.dictionaries(st.sampled_from(list(bench_settings.DEFAULTS)), VALUES, max_size=1)
FILES = st.builds(
    lambda targets, more: yaml.safe_dump({"targets": targets} | more, sort_keys=False).encode(), TARGETS, OPTIONS
)
DAMAGED = st.builds(
    lambda data, at, junk: data[:at] + junk + data[at:], FILES, st.integers(0, 60), st.binary(max_size=4)
)


@settings(
    max_examples=max(300, LONG),
    derandomize=not LONG,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(content=FILES | DAMAGED)
def test_any_settings_file(tmp_path, content):
    (file := tmp_path / "bench.yml").write_bytes(content)
    try:
        config = bench_settings.checked_config(settings_file.options_in(str(file)))
    except BenchleaseError as error:
        assert error.code in ("invalid_config", "invalid_device_id") and error.hint
        return
    targets = {name: target_settings.options_of(target) for name, target in config["targets"].items()}
    again = bench_settings.checked_config({**bench_settings.options_of(config), "targets": targets})
    assert json.dumps(again, sort_keys=True) == json.dumps(config, sort_keys=True)


PRELUDE = """import json, sys, tempfile
from plugins.module_utils._benchlease.cdi import document
from plugins.module_utils._benchlease.client import hosts
from plugins.module_utils._benchlease.config import settings, settings_file
from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.protocol import requests
def bench(targets):
    settings.checked_config({"targets": targets})
def saved(text):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text), file.flush()
        settings_file.options_in(file.name)
def outcome(make, size):
    try:
        make(size)
    except (BenchleaseError, document.DocumentError):
        return "refused"
    return "taken"
"""
# By name: the limit, and what makes an input of size n.
LIMITS = {
    "targets": (4096, 'bench({f"t{i}": {"holds": f"h{i}"} for i in range(n)})'),
    "nodes": (16384, 'bench({"t": {"devices": [f"/dev/n{i}" for i in range(n)]}})'),
    "ports of all targets": (65536, 'bench({f"t{i}": {"ports": f"1-{min(8192, n - i)}"} for i in range(0, n, 8192)})'),
    "variables": (64, 'bench({"t": {"holds": "h", "env": {f"V{i}": "x" for i in range(n)}}})'),
    "days": (366, 'settings.checked_config({"max_duration": f"{n}d"})'),
    "bytes of settings": (4 << 20, """saved('{"users": []}'.ljust(n))"""),
    "levels of YAML": (32, 'document.parse_settings(b"[" * n + b"]" * n)'),
    "hosts": (256, 'hosts.listed([f"bench{i}" for i in range(n)])'),
    "characters of a purpose": (200, 'requests.Run(purpose="x" * n)'),
    "priority": (100, "requests.Run(priority=n)"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (512 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize("name", LIMITS)
def test_at_a_limit_and_past_it_under_a_cap_on_memory_and_time(name):
    limit, expression = LIMITS[name]
    source = f"{PRELUDE}print(*(outcome(lambda n: {expression}, n) for n in {(limit, limit + 1, 10 * limit)}))"
    said = subprocess.check_output([sys.executable, "-c", source], cwd=CHECKOUT, preexec_fn=cap, text=True)
    assert said.split() == ["taken", "refused", "refused"]
