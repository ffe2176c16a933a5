"""Whatever a user gives the root helper to read, it answers with a known error at worst, and another's lease stands."""

import base64
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lab.probes import EPERM, open_command, shell
from plugins.module_utils._benchlease.cli.requests import ANSWERS
from tests.faults import LONG
from tests.leases import BOARD, lease_of

pytestmark = pytest.mark.long

PID = 987654321  # Stands for the process that asks.
WORDS = ["", "kv260", "ARTY", "cable1", "zynqmp", "unit", "container", "login", "docker", "ssh", "0" * 32, "a" * 64]
TEXT = st.sampled_from(WORDS) | st.text(st.characters(), max_size=210)
NUMBER = st.sampled_from([0, 1, 2, PID]) | st.integers(-200, 200) | st.integers()
JUNK = st.recursive(
    st.none() | st.floats() | TEXT | NUMBER, lambda x: st.lists(x) | st.dictionaries(TEXT, x), max_leaves=4
)
FIELDS = {
    **dict.fromkeys(["tag", "label", "purpose", "token", "reason", "user", "kind", "name", "engine", "address"], TEXT),
    **dict.fromkeys(["count", "priority", "ttl", "lease", "limit", "major", "minor"], NUMBER),
    **dict.fromkeys(["wait", "evict", "preempt", "defer"], st.booleans()),
    **dict.fromkeys(["targets", "prefer", "keep"], st.lists(TEXT, max_size=3)),
}
# Valid but for a few fields, so that most get past the first check.
REQUESTS = st.builds(
    lambda verb, targets, changes: {"verb": verb, "targets": targets, "pid": PID, "limit": 5, **dict(changes)},
    st.sampled_from(sorted(ANSWERS)),
    st.sampled_from([[], ["arty"], ["kv260"]]),
    st.lists(
        st.sampled_from(sorted(FIELDS)).flatmap(lambda n: st.tuples(st.just(n), FIELDS[n] | FIELDS[n] | JUNK)),
        max_size=4,
    ),
).map(lambda request: json.dumps(request).encode())
DAMAGED = st.builds(lambda data, at, junk: data[:at] + junk + data[at + 1 :], REQUESTS, st.integers(0, 80), st.binary())
# Its process gets a name and a cgroup of its own choosing, has a device open, is denied another, and takes a lease.
DISGUISED = f"""
import base64, os, subprocess, sys
name = base64.b64decode(sys.argv[1])
home = b"/sys/fs/cgroup" + open("/proc/self/cgroup", "rb").read().rpartition(b"0::")[2].strip() + b"/x" + name
os.mkdir(home)
open(home + b"/cgroup.procs", "w").write("0")
open("/proc/self/comm", "wb").write(name)
kept = open("/dev/lab/arty")
os.access("{BOARD}", os.R_OK)
for verb in ("conflicts", "why", "acquire arty", "run cable1 -- true", "log"):
    said = subprocess.getoutput("benchlease " + verb)
    assert said.replace("\\n", "").isprintable() and "_error]" not in said, said
print("fine")
"""


def fuzz(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples, derandomize=not LONG, database=None, deadline=None, suppress_health_check=checks
    )


@pytest.fixture(scope="module")
def alice(bench):
    bench.run("benchlease acquire kv260 --ttl 1d", "bob")
    before = lease_of(bench)["id"]
    with shell(bench, "alice") as alice:
        yield alice
    assert lease_of(bench)["id"] == before


@fuzz(max(250, LONG // 10))
@given(data=REQUESTS | REQUESTS | REQUESTS | DAMAGED)
def test_any_request(alice, data):
    asker = f"echo {base64.b64encode(data).decode()} | base64 -d | sed s/{PID}/$$/g | sudo /usr/lib/benchlease/helper"
    reply = json.loads(alice.ask(f"sh -c '{asker}; echo' 2>&1"))
    assert reply.get("error", {}).get("code") not in ("internal_error", "system_error", "ledger_error"), reply
    if "lease" in reply:
        assert reply["lease"]["user"] == "alice"
        alice.ask(f"benchlease release {' '.join(reply['lease']['targets'])} 2>&1")
    assert alice.ask(open_command(BOARD)) == EPERM


@fuzz(max(12, LONG // 500))
@given(name=st.binary(min_size=1, max_size=20).map(lambda name: name.translate(None, b"\0\n/") + b") Z"))
def test_any_name_of_a_process_or_a_cgroup(alice, name):
    script, name = (base64.b64encode(data).decode() for data in (DISGUISED.encode(), name))
    scope = "systemd-run -q --user --scope -p Delegate=yes"
    assert alice.ask(f"echo {script} | base64 -d | {scope} python3 - {name} 2>&1 | tail -n 1") == "fine"
