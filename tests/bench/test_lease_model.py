"""Whatever happens in whatever order, the ledger, `status` and the kernel agree with a simple model of leases."""

import itertools
import json
import subprocess
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from lab.host import wait_until
from lab.probes import EPERM, Shell, open_command, shell
from lab.releases import this_release
from tests.faults import LONG
from tests.model import NAMES, Lease, Model

pytestmark = pytest.mark.long

# No driver has these numbers, so this is what an open says once it has passed the guard.
MAJOR, ALLOWED = 240, "No such device or address"
READ_LEDGER = """import json, sqlite3
query = "SELECT user, targets, wants > 0, client NOT NULL FROM leases ORDER BY id"
print(json.dumps(sqlite3.connect("/var/lib/benchlease/ledger.sqlite3").execute(query).fetchall()))"""
USERS = st.sampled_from(["alice", "bob"])
TARGET = st.sampled_from(NAMES)
TARGETS = st.sets(TARGET, min_size=1, max_size=2).map(sorted)
ANY = st.integers(0, 11)
minors = itertools.count(1)


class Leases(RuleBasedStateMachine):
    def __init__(self, bench):
        super().__init__()
        self.bench, self.model, self.logins = bench, Model(), ExitStack()
        self.log_in()
        for name in NAMES:
            self.plug(name)
        self.configure()
        self.do("root", "benchlease release a b c --force; benchlease resume a b c")

    def log_in(self):
        self.logins.close()
        self.shells = {user: self.logins.enter_context(shell(self.bench, user)) for user in ("root", "alice", "bob")}

    def teardown(self):
        self.logins.close()

    def do(self, user, command):
        return self.shells[user].ask(f"echo $( ({command}) 2>&1)")

    def plug(self, name):
        """The old number goes to another device. The line for tmpfiles brings the node back after a reboot."""
        node, minor = f"/dev/lab/{name}", next(minors)
        self.do("root", f"mv {node} /dev/lab/old; mknod -m 666 {node} c {MAJOR} {minor}")
        self.do("root", f"echo c {node} 0666 - - - {MAJOR}:{minor} >/etc/tmpfiles.d/{name}.conf")

    def configure(self):
        model = self.model
        targets = {n: {"devices": [f"/dev/lab/{n}"], "require_lease": n in model.closed} for n in model.configured}
        text = json.dumps({"users": ["alice", "bob"], "targets": targets})
        install = "/srv/bin/benchlease confine install --force --config /run/bench.json"
        assert "mode: kernel" in self.do("root", f"echo '{text}' >/run/bench.json; {install}")

    def pick(self, leases, number):
        return leases[number % len(leases)]

    @rule(user=USERS, names=TARGETS)
    def acquire(self, user, names):
        said, lease = self.do(user, f"benchlease acquire {' '.join(names)}"), Lease(user, names)
        assert self.model.ask(lease, may_wait=False) in said
        lease.token = said.split()[0]

    @rule(user=USERS, names=TARGETS)
    def wait(self, user, names):
        pipe, command = subprocess.PIPE, f"echo $$; exec benchlease run {' '.join(names)} --wait -- sh"
        login = subprocess.Popen(self.bench.ssh_command(command, user), stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        self.logins.enter_context(login)
        self.logins.callback(login.kill)
        login.runner = login.stdout.readline().strip()
        assert self.model.ask(Lease(user, names, login=login), may_wait=True) in login.stderr.readline()

    @precondition(lambda self: self.model.held())
    @rule(user=USERS, number=ANY)
    def renew(self, user, number):
        lease = self.pick(self.model.held(), number)
        expected = "not_allowed" if user != lease.user else "holding" if lease.token else "invalid_request"
        assert expected in self.do(user, f"benchlease renew {lease.targets[0]} --ttl 2h --force")

    @precondition(lambda self: self.model.held())
    @rule(user=USERS, number=ANY)
    def release(self, user, number):
        lease = self.pick(self.model.held(), number)
        said = self.do(user, f"benchlease release {lease.targets[-1]} --force")
        assert ("released" if user == lease.user else "not_allowed") in said
        self.model.end(*[lease] * (user == lease.user))

    @precondition(lambda self: self.model.held())
    @rule(number=ANY)
    def preempt(self, number):
        lease = self.pick(self.model.held(), number)
        assert "took" in self.do("root", f"benchlease preempt {lease.targets[0]}")
        self.model.end(lease)

    @rule(name=TARGET)
    def drain_or_resume(self, name):
        self.do("root", f"benchlease {'resume' if name in self.model.drained else 'drain'} {name}")
        self.model.drained ^= {name} & self.model.configured
        self.model.serve()

    @precondition(lambda self: any(lease.login for lease in self.model.leases))
    @rule(number=ANY, how=st.sampled_from(["run", "ssh"]))
    def kill(self, number, how):
        lease = self.pick([lease for lease in self.model.leases if lease.login], number)
        if how == "ssh":
            lease.login.kill()
        else:
            self.do("root", f"kill -9 {lease.login.runner}")
        self.model.end(lease)

    @rule(name=TARGET)
    def replug(self, name):
        self.plug(name)
        assert self.do("root", f"/usr/lib/benchlease/helper reconcile; {open_command('/dev/lab/old')}") == ALLOWED

    @rule(name=TARGET, change=st.sampled_from(["configured", "closed"]))
    def reconfigure(self, name, change):
        getattr(self.model, change).symmetric_difference_update({name})
        self.configure()
        self.model.end(*(lease for lease in self.model.leases if not self.model.configured.issuperset(lease.targets)))

    @precondition(lambda self: len(self.model.leases) > 1)
    @rule()
    def reboot(self):
        self.bench.reboot()
        self.log_in()
        self.model.end(*(lease for lease in self.model.leases if lease.login))

    def allowed_to(self, ask):
        answers = ask(f"echo $({'; '.join(open_command(f'/dev/lab/{name}') for name in NAMES)})")
        return answers.replace(ALLOWED, "yes").replace(EPERM, "no").split()

    @invariant()
    def all_agree(self):
        """The ledger and the kernel come first, since `status` would mend them."""
        model, root = self.model, self.shells["root"]

        def expected(inside=None):
            return ["yes" if model.allows(name, inside) else "no" for name in NAMES]

        rows = [[lease.user, " ".join(lease.targets), lease.waits, lease.waits] for lease in model.leases]
        wait_until(lambda: json.loads(root.ask("python3 -IS /srv/ledger.py")) == rows, f"the ledger to say {rows}", 20)
        wait_until(lambda: self.allowed_to(root.ask) == expected(), f"the kernel to say {expected()}", 20)
        for lease in model.held():
            ask = Shell(lease.login).ask if lease.login else lambda line, x=lease: self.inside(x, line)
            assert self.allowed_to(ask) == expected(lease)

        status = json.loads(self.shells["bob"].ask("benchlease status --json | tr -d '\\n'; echo"))
        users = {name: model.holder_of(name) and model.holder_of(name).user for name in model.configured}
        assert {t["name"]: t["lease"] and t["lease"]["user"] for t in status["targets"]} == users
        assert {t["name"] for t in status["targets"] if t["drain"]} == model.drained & model.configured
        assert [(w["user"], w["targets"]) for w in status["queue"]] == [
            (x.user, x.targets) for x in model.leases if x.waits
        ]
        assert status["mode"] == "kernel"

    def inside(self, lease, line):
        self.shells[lease.user].ask(f"cat >probe <<'END'\n{line}\nEND\necho")
        return self.shells[lease.user].ask(f"BENCHLEASE_TOKEN={lease.token} benchlease run -- sh probe 2>/dev/null")


def test_the_ledger_status_and_the_kernel_agree_with_the_model(bare_bench):
    this_release(bare_bench)
    bare_bench.run("cat >/srv/ledger.py; python3 -m compileall -q /srv/plugins", stdin=READ_LEDGER)
    limits = settings(
        max_examples=max(4, LONG // 1000),
        stateful_step_count=25,
        phases=[Phase.generate, *[Phase.shrink] * bool(LONG)],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )

    def machine():
        return Leases(bare_bench)

    run_state_machine_as_test(machine if LONG else seed(1)(machine), settings=limits)
