"""The sudoers entry, among a site's own rules and for a directory's users, under sudo and sudo-rs."""

import json
import shlex

import pytest

from lab.probes import EPERM, open_command, shell
from lab.releases import install
from tests.leases import BOARD, RUN

pytestmark = pytest.mark.long

INSTALL = "apt-get update && apt-get install -y --no-install-recommends"
# As Ubuntu has it.
USE_SUDO_RS = f"{INSTALL} sudo-rs && ln -sf sudo-rs /usr/bin/sudo && ln -sf ../bin/visudo-rs /usr/sbin/visudo"
# sssd serves the users of /var/lib/extrausers as CORP\NAME, in any letter case, as it would Active Directory's.
JOIN_A_DIRECTORY = rf"""set -e; {INSTALL} sssd-proxy libnss-extrausers
echo john:x:5001:5001::/tmp:/bin/sh >/var/lib/extrausers/passwd
echo mary:x:5002:5003::/tmp:/bin/sh >>/var/lib/extrausers/passwd
echo staff:x:5001: >/var/lib/extrausers/group
echo leads:x:5003: >>/var/lib/extrausers/group
install -m 600 /dev/stdin /etc/sssd/sssd.conf <<'END'
[sssd]
domains = CORP
services = nss
[domain/CORP]
id_provider = proxy
auth_provider = none
proxy_lib_name = extrausers
case_sensitive = false
use_fully_qualified_names = true
full_name_format = %2$s\%1$s
re_expression = (?P<domain>[^\\]+)\\(?P<name>.+)
END
systemctl restart sssd
sed -i '/^account/d' /etc/pam.d/common-account; echo 'account required pam_permit.so' >>/etc/pam.d/common-account
id 'CORP\john'; id 'CORP\mary'
"""


@pytest.fixture(params=["sudo", "sudo-rs"])
def bench(request, bare_bench):
    if request.param == "sudo-rs":
        assert bare_bench.run(f"({USE_SUDO_RS}) >&2 && sudo --version 2>&1").stdout.startswith("sudo-rs")
    bare_bench.has_requiretty = request.param == "sudo"
    return bare_bench


def as_user(bench, user, command):
    """Its status and messages. It has no terminal."""
    account = bench.run(f"getent passwd {shlex.quote(user)}").stdout.split(":")
    done = bench.run(f"cd /; setpriv --reuid {account[2]} --regid {account[3]} --init-groups {command}", check=False)
    return done.returncode, done.stderr


def sudo_entry(bench):
    found = bench.run("benchlease doctor --query \"checks[?name=='sudo entry'] | [0]\"", check=False)
    return found.returncode, json.loads(found.stdout)


def test_a_sites_later_rules_take_nothing_away_and_doctor_tries_that(bench):
    rules = "alice ALL=(ALL) ALL\n" + "Defaults requiretty\nDefaults:alice requiretty\n" * bench.has_requiretty
    bench.run("install -m 440 /dev/stdin /etc/sudoers.d/zzz_admins", stdin=rules)
    install(bench)
    assert bench.run(f"{RUN} echo held", "alice").stdout == "held\n"
    assert bench.run("sudo -n true", "alice", check=False).returncode == 1
    status, check = sudo_entry(bench)
    assert (status, check["state"], "for 2 users" in check["detail"]) == (0, "ok", True)

    bench.run("echo 'bob ALL=(ALL) ALL' >>/etc/sudoers")  # Nothing in sudoers.d can come after this.
    status, check = sudo_entry(bench)
    assert (status, check["detail"][:5], "alice" in check["detail"]) == (1, "bob: ", False)
    assert "@includedir" in check["fix"]


def test_a_directorys_names_work_in_sudoers(bench):
    users = [r"CORP\john", "CORP+john", "john@corp.example"]
    bench.run("; ".join(f"useradd --badname {shlex.quote(name)}" for name in (*users, "CORP", "john", "member")))
    bench.run(r"echo 'CORP\domain users:x:5000:member' >>/etc/group")
    install(bench, {"users": [*users, r"%CORP\domain users"], "targets": {"kv260": {"devices": BOARD}}})
    assert [as_user(bench, user, f"{RUN} true")[0] for user in (*users, "member")] == [0] * 4
    for stranger in ("CORP", "john"):
        assert "helper_unavailable" in as_user(bench, stranger, f"{RUN} true")[1]


def test_names_match_without_case_only_where_the_directory_does(bench):
    bench.run("bash", stdin=JOIN_A_DIRECTORY)
    targets = {"kv260": {"devices": BOARD, "users": [r"Corp\JOHN"]}}
    install(bench, {"users": [r"corp\John", "alice"], "admins": [r"%corp\LEADS", "Alice"], "targets": targets})
    assert as_user(bench, r"CORP\john", "benchlease acquire kv260")[0] == 0
    assert "only an admin" in as_user(bench, "alice", "benchlease preempt kv260")[1]
    assert r"took kv260 from CORP\john" in as_user(bench, r"CORP\mary", "benchlease preempt kv260")[1]


def test_a_user_who_was_removed_while_waiting_is_refused(lease_bench):
    lease_bench.run("benchlease acquire kv260", "bob")
    with shell(lease_bench, "alice") as alice:
        alice.ask("benchlease run kv260 --wait -- touch ran >said 2>&1 & echo started")
        alice.ask("until grep -q waiting said; do sleep 0.05; done; echo ready")
        install(lease_bench, {"users": ["bob"]})
        lease_bench.run("benchlease release kv260 --force", "bob")
        assert alice.ask("wait $!; echo $? $(ls ran 2>&-)") == "1"
        assert "alice isn't one of this bench's users [not_allowed]" in alice.ask("echo $(cat said)")
        lease_bench.run("benchlease acquire kv260 --timeout 30s", "bob")
        assert alice.ask(open_command(BOARD)) == EPERM
