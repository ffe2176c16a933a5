"""Whatever a user sends the keeper, it answers with a known error at worst, and another's lease stands."""

import base64
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lab.probes import EPERM, open_command, shell
from tests.faults import LONG
from tests.leases import ASK_KEEPER, BOARD, lease_of
from tests.request_generator import LINES

pytestmark = pytest.mark.long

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
    bench.run("cat >ask.py", "alice", stdin=ASK_KEEPER)
    before = lease_of(bench)["id"]
    with shell(bench, "alice") as alice:
        yield alice
    assert lease_of(bench)["id"] == before


@fuzz(max(250, LONG // 10))
@given(line=LINES)
def test_any_request(alice, line):
    answer = json.loads(alice.ask(f"echo {base64.b64encode(line + b'\n').decode()} | base64 -d | python3 -IS ask.py"))
    assert answer.get("error", {}).get("code") not in ("internal_error", "system_error", "ledger_error"), answer
    assert alice.ask(open_command(BOARD)) == EPERM


@fuzz(max(12, LONG // 500))
@given(name=st.binary(min_size=1, max_size=20).map(lambda name: name.translate(None, b"\0\n/") + b") Z"))
def test_any_name_of_a_process_or_a_cgroup(alice, name):
    script, name = (base64.b64encode(data).decode() for data in (DISGUISED.encode(), name))
    scope = "systemd-run -q --user --scope -p Delegate=yes"
    assert alice.ask(f"echo {script} | base64 -d | {scope} python3 - {name} 2>&1 | tail -n 1") == "fine"
