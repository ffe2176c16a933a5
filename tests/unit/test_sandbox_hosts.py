"""Kernels, daemons and hosts that the lab doesn't have."""

import errno
import os
from types import SimpleNamespace

import pytest

from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.install import sandbox_host
from plugins.module_utils._benchlease.kernel import landlock
from plugins.module_utils._benchlease.sandbox import archive, hosts, plan
from plugins.module_utils._benchlease.sandbox.driver import container, images
from plugins.module_utils._benchlease.sandbox.supervisor.ruleset import Ruleset

SNAP = {"DockerRootDir": "/var/snap/docker/common/var-lib-docker", "ServerVersion": "27.5.1"}


@pytest.mark.parametrize(
    ("rights", "scopes", "enforced"),
    [
        (0x1FFF, None, []),
        (0xFFFF, 1, ["refer", "truncate", "ioctl_dev", "abstract_unix_socket"]),
        (0x37FFF, 3, ["refer", "truncate", "resolve_unix", "abstract_unix_socket", "signal"]),
    ],
    ids=["ABI 1", "RHEL 9.7", "a gap, and a right of the future"],
)
def test_landlock_gets_what_the_kernel_has_whatever_its_version(monkeypatch, rights, scopes, enforced):
    made = []

    def create_ruleset(access_fs, scoped=0):
        if scoped and scopes is None:
            raise OSError(errno.E2BIG, "")
        if access_fs & ~rights or scoped & ~(scopes or 0):
            raise OSError(errno.EINVAL, "")
        made.append((access_fs, scoped))
        return os.open(os.devnull, os.O_RDONLY)

    monkeypatch.setattr(landlock, "create_ruleset", create_ruleset)
    assert [name for name, is_on in Ruleset().features().items() if is_on] == enforced
    assert made[-1] == (rights, scopes or 0)


@pytest.mark.parametrize("event", [{"errorDetail": {"message": "toomanyrequests"}}, {"error": "toomanyrequests"}])
def test_a_pull_that_fails_on_the_way_has_the_registrys_reason(event):
    events = [{"status": "Pulling"}]
    client = SimpleNamespace(pull=lambda _: events, call=lambda *_: {"Id": "old"})
    assert images.obtain(client, "job", "always", check_mode=False, tell=print) == {"Id": "old"}
    events.append(event)
    with pytest.raises(BenchleaseError, match="can't pull job: toomanyrequests"):
        images.obtain(client, "job", "always", check_mode=False, tell=print)


def test_a_pull_tells_how_far_it_is(monkeypatch):
    monkeypatch.setattr(images, "PROGRESS_SECONDS", -1)
    steps = [("a", 10, 40), ("b", 5, 60)]
    events = [
        {"id": x, "status": "Downloading", "progressDetail": {"current": n * 1e6, "total": m * 1e6}}
        for x, n, m in steps
    ]
    events += [{"id": layer, "status": "Download complete"} for layer in "ab"]
    client, told = SimpleNamespace(pull=lambda _: events, call=lambda *_: {}), []
    images.obtain(client, "job", "always", check_mode=False, tell=told.append)
    said = ["", "10 of 40 MB", "15 of 100 MB", "45 of 100 MB", "100 of 100 MB, unpacking"]
    assert [line.partition(": ")[2] for line in told] == said


def test_on_snaps_docker_the_supervisor_alone_sets_no_new_privileges():
    assert hosts.security_options(SNAP) == []
    assert hosts.security_options({"DockerRootDir": "/var/lib/docker"}) == ["no-new-privileges"]


def test_the_role_does_not_configure_a_snap(monkeypatch):
    monkeypatch.setattr(sandbox_host.files, "require_root", lambda _: None)
    monkeypatch.setattr(sandbox_host.sandbox_revival, "install", lambda _: False)
    monkeypatch.setattr(sandbox_host.engines, "get", lambda *_: SNAP)
    with pytest.raises(BenchleaseError, match="is a snap with CDI off"):
        sandbox_host.converge({"state": "present", "cdi": True, "packages": {}}, check_mode=True)


def test_a_daemon_in_a_user_namespace_makes_no_nodes():
    answers = [hosts.makes_nodes({"SecurityOptions": [f"name={name}"]}) for name in ("rootless", "userns", "cgroupns")]
    assert answers == [False, False, True]


@pytest.mark.parametrize(
    ("label", "problem", "is_named"),
    [
        ("system_u:system_r:container_t:s0:c1,c2", "/var/run/cdi: it can't be listed: Permission denied", True),
        ("system_u:system_r:container_t:s0:c1,c2", "line 3: unknown field", False),
        ("", "/var/run/cdi: it can't be listed: Permission denied", False),
    ],
)
def test_selinux_is_named_where_it_may_be_the_cause(label, problem, is_named):
    def heard(verdict):
        answer = [archive.packed({"verdict.json": plan.sealed(verdict, "seal")}, {})]
        client = SimpleNamespace(inspect=lambda _: {"State": {}}, archive_of=lambda *_: answer)
        return container.await_verdict(client, SimpleNamespace(id="", seal="seal", details={"ProcessLabel": label}))

    with pytest.raises(BenchleaseError) as raised:
        heard({"error": {"code": "malformed_spec", "msg": problem, "hint": ""}})
    assert ("SELinux" in raised.value.hint, "SELinux" in heard({"warnings": [problem]})["warnings"][0]) == (
        is_named,
    ) * 2
