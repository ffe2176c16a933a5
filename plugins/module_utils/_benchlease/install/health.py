"""Each thing that leases depend on, its state here, and its fix."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any, TypedDict

from .. import libraries
from ..config import locations, stored
from ..config.settings import checked_config
from ..errors import BenchleaseError
from ..guard import links
from ..hardware import engines, gpus
from ..kernel import cgroup, landlock
from ..protocol import requests
from . import manifest, sudoers

if TYPE_CHECKING:
    from ..client.connection import Connection
    from ..protocol import replies
    from ..rules.targets import Gpu

DOCKER_SECONDS = 5
LIBRARIES = {"jmespath": "--query", "yaml": "CDI and YAML files", "docker": "sandboxes"}


class Check(TypedDict):
    name: str
    state: str
    detail: str
    fix: str | None


def try_to_ask(keeper: Connection, request: requests.Request[replies.Status]) -> replies.Status | BenchleaseError:
    try:
        return keeper.ask(request)
    except BenchleaseError as error:
        return error


def _check(name: str, is_well: object, well: str, ill: str, fix: str, severity: str = "failed") -> Check:
    if is_well:
        return {"name": name, "state": "ok", "detail": well, "fix": None}
    return {"name": name, "state": severity, "detail": ill, "fix": fix}


def _path(name: str, path: str, without: str, fix: str, severity: str = "failed") -> Check:
    return _check(name, os.path.exists(path), path, f"{path} is missing, so {without}", fix, severity)


def checks(status: replies.Status | BenchleaseError, cdi_devices: dict[str, Gpu] | None) -> list[Check]:
    """`status` is the keeper's answer, or its refusal. A state is ok, warning, failed, or absent for an extra."""
    cgroups = cgroup.find_mount_point()
    boot_with_v2 = "Boot with systemd.unified_cgroup_hierarchy=1."
    return [
        _check("python", True, f"{sys.version.split()[0]} on Linux {os.uname().release}", "", ""),
        _path("systemd", "/run/systemd/system", "no keeper can start", "Leases need systemd as PID 1."),
        _path("sudo", locations.SUDO, "only root can use the helper", "Install sudo."),
        _check("cgroup v2", cgroups, cgroups or "", "it isn't mounted, so the guard is off", boot_with_v2, "warning"),
        _bpf(status),
        *_installation(),
        *_service(status),
        *(
            _check(
                name,
                importlib.util.find_spec(name),
                f"for {use}",
                f"needed only for {use}",
                f"Install python3-{name}.",
                "absent",
            )
            for name, use in LIBRARIES.items()
        ),
        _check(
            "landlock",
            abi := landlock.abi_version(),
            f"ABI {abi}",
            "needed only for sandboxes",
            "Use Linux 5.13 or later, with landlock in its lsm= list.",
            "absent",
        ),
        *_containers(cdi_devices),
    ]


def for_doctor(keeper: Connection) -> list[Check]:
    libraries.add_to_path()
    return [*checks(try_to_ask(keeper, requests.Status()), gpus.available()), *_monitors(keeper), *_sudo_trials()]


def _monitors(keeper: Connection) -> list[Check]:
    """Only where one of the usual monitors keeps a target from being leased."""
    try:
        found = [x for x in keeper.ask(requests.Conflicts())["conflicts"] if x["exemption"] and not x["in_lease"]]
    except BenchleaseError:
        return []
    said = "{process} (pid {pid}, {user}) has {target} open, so it can't be leased"
    return [_check("monitor", False, "", said.format(**x), f"Add: {x['exemption']}", "warning") for x in found]


def _sudo_trials() -> list[Check]:
    """For root, which needs no sudo itself: whether the entry works for the bench's users."""
    config = stored.if_any(locations.SYSTEM) if os.geteuid() == 0 and os.path.exists(locations.SUDO) else None
    if not config:
        return []
    tried, refusals = sudoers.refusals(config)
    well = f"it ran the helper for {tried} user{'s' * (tried != 1)}, with no password or terminal"
    ill = "; ".join(f"{user}: {said}" for user, said in refusals.items())
    fix = "Run the role again. If that doesn't help, look for a later rule: /etc/sudoers must end with its @includedir."
    return [_check("sudo entry", not refusals, well, ill, fix)]


def _bpf(status: replies.Status | BenchleaseError) -> Check:
    variant, problem = None if isinstance(status, BenchleaseError) else status["guard"], ""
    if not variant and os.geteuid():
        return _check("bpf", False, "", "only root can tell whether the guard would load", "Ask as root.", "absent")
    try:
        if not variant:
            trial = links.Guard.load(checked_config({}))  # Attached to nothing, and gone once it is closed.
            trial.close()
            variant = trial.variant
            problem = "" if os.path.ismount(os.path.dirname(locations.GUARD_PIN)) else "no bpffs is mounted"
    except BenchleaseError as error:
        problem = error.msg
    return _check("bpf", not problem, f"{variant} guard", problem, links.NEEDS, "warning")


def _containers(cdi_devices: dict[str, Gpu] | None) -> list[Check]:
    info: dict[str, Any] = {}
    engine = "podman" if os.path.exists(locations.ENGINE_SOCKETS["podman"]) else ""
    if os.path.exists(locations.ENGINE_SOCKETS["docker"]):
        try:
            info = engines.get("docker", "/info", DOCKER_SECONDS) if engines.is_docker_running() else {}
            engine = info.get("ServerVersion", "not running")
        except OSError:
            engine = "no answer"
    count = f"{len(cdi_devices or ())} ID{'' if len(cdi_devices or ()) == 1 else 's'}"
    if cdi_devices is None:
        problem, fix = "its specs can't be read without PyYAML", "Install python3-yaml."
    elif not cdi_devices:
        problem, fix = "no spec names a device", "For a GPU, generate one, as with: nvidia-ctk cdi generate"
    else:
        problem = f"the specs have {count}, but Docker has CDI off" if info and not info.get("CDISpecDirs") else ""
        fix = "The role gpu_sandbox_host switches it on, for Docker 25 or later."
    return [
        _check("docker daemon", engine, engine, "needed only for sandboxes", "Install Docker or Podman.", "absent"),
        _check("cdi", not problem, count, problem, fix, "absent"),
    ]


def _installation() -> list[Check]:
    if locations.in_use().is_own:
        return [_path("helper", locations.HELPER, "leases are advisory", stored.SET_UP, "warning")]
    return [
        _path("helper", locations.HELPER, "nobody can take a lease", stored.SET_UP),
        _path("boot unit", manifest.UNIT_LINK, "leases are unguarded after a reboot", stored.SET_UP),
        _path("socket", locations.SYSTEM.socket, "nobody can reach the keeper", stored.SET_UP),
        _path("udev rule", manifest.UDEV_RULE, "a replugged cable is unguarded", stored.SET_UP),
        _path(
            "udev",
            "/run/udev/control",
            "a new node is unguarded until the next command",
            "Start systemd-udevd.",
            "warning",
        ),
    ]


def _service(status: replies.Status | BenchleaseError) -> list[Check]:
    if isinstance(status, BenchleaseError):
        return [_check("leases", False, "", status.msg, status.hint)]
    detail = status["reason"] + ("; this kernel lets it record no process names" if status["guard"] == "basic" else "")
    fix = f"{links.NEEDS} Then run: sudo benchlease confine setup"
    absent = [f"{target['name']} ({thing})" for target in status["targets"] for thing in target["absent"]]
    plug_in = "Plug it in, or compare the target with: benchlease cables"
    return [
        _check("leases", True, f"the keeper answers you, with {len(status['targets'])} targets", "", ""),
        _check("guard", status["mode"] == "kernel", detail, detail, fix, "warning"),
        _check("hardware", not absent, "all there", f"absent: {', '.join(absent)}", plug_in, "warning"),
    ]
