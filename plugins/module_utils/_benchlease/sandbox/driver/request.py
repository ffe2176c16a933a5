"""What a task asks for, in one spelling, and the container that this comes to."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...cdi import names, paths
from ...cdi.policy import Policy
from ...config import vendors
from ...errors import BenchleaseError
from .. import hosts, launch
from ..plan import SEAL_VARIABLE, VERSION
from ..record import IMAGE_LABEL, SUMMARY_LABEL
from . import images, leases, limits, options
from .api import Client

if TYPE_CHECKING:
    from ..plan import Inquiry, Plan

AS_GIVEN = ("user", "working_dir", "network_mode", "read_only", "restart_policy", "entrypoint", "interactive", "tty")
# The daemon has its own value for these, which would hide the workload's.
SET_BY_DAEMON = ("PATH", "HOSTNAME")


class Request:
    def __init__(self, given: dict[str, Any]) -> None:
        self.image: dict[str, Any] = {}  # As the daemon describes it, once it is there.
        self._given = given
        self.name: str = given["name"]
        self.wish = leases.wish_of(given["lease"])
        self._cgroup_parent: dict[str, str] = {}  # By cgroup driver.
        self.is_attached = False  # Whether its standard input ends with that of the command which attaches to it.
        self._env = options.texts("env", given["env"])
        self._fields: dict[str, Any] = {
            **{name: given[name] for name in (*AS_GIVEN, *limits.OPTIONS, "init")},
            "command": options.words(given["command"]),
            "lease": self.wish,
            "policy": {
                **vars(Policy(given["policy"])),
                **{key: given["policy"][key] for key in ("baseline", "read_image")},
            },
            "groups": sorted(set(given["groups"])),
            "mounts": options.mounts(given["mounts"]),
            "tmpfs": options.tmpfs(given["tmpfs"]),
            "published_ports": options.port_bindings(given["published_ports"], given["network_mode"]),
            "ulimits": options.ulimits(given["ulimits"]),
            "labels": options.texts("labels", given["labels"]),
            "env": sorted(self._env),
            "supervisor": VERSION,
        }
        self.set_leased(None)

    @classmethod
    def with_image(
        cls, client: Client, given: dict[str, Any], check_mode: bool, tell: Callable[[str], object]
    ) -> Request:
        request = cls(given)  # Bad options are refused ahead of a long pull.
        request.image = images.obtain(client, given["image"], given["pull"], check_mode, tell) or {"Id": given["image"]}
        return request

    def set_leased(self, held: dict[str, Any] | None) -> None:
        """`held` has the `targets` of its lease, their `cdi` IDs, and for a container to be made, its slice."""
        given = self._given
        self.devices = names.checked_ids([*given["cdi_devices"], *(held["cdi"] if held else ())])
        self.spec_dirs = [paths.normal(path, "spec_dirs") for path in given["spec_dirs"] or () if self.devices]
        self._fields.update(cdi_devices=self.devices, spec_dirs=self.spec_dirs or None)
        for option, (vendor, _) in vendors.COMPAT.items():
            self._fields[option] = {"auto": vendor in vendors.of(self.devices), "on": True, "off": False}[given[option]]
        self._fields["leased"] = held and {key: held[key] for key in ("targets", "cdi")}
        if held and "slice" in held:
            self._cgroup_parent = {"systemd": held["slice"], "cgroupfs": held["cgroup"]}

    def put_under(self, cgroup_parent: str) -> None:
        """For a sandbox that is started from inside a lease."""
        self._cgroup_parent = dict.fromkeys(("systemd", "cgroupfs"), cgroup_parent)

    def without_devices(self) -> Request:
        bare = copy.copy(self)
        bare.devices = []
        return bare

    def summary(self) -> dict[str, Any]:
        """Safe to show: it has the names in `env`, not the values. Unset options are left out, so new ones can come."""
        return {name: value for name, value in {**self._fields, "image": self.image["Id"]}.items() if value is not None}

    def changed_env(self, plan: Plan) -> list[str]:
        """The values are compared with the plan, because even a digest in a label would give a weak secret away."""
        return sorted(name for name, value in self._env.items() if plan["environment"].get(name) != value)

    def _environment(self) -> dict[str, str]:
        entries = (entry.partition("=") for entry in self.image["Config"].get("Env") or ())
        return {**{name: value for name, _, value in entries if name}, **self._env}

    def _withheld(self) -> list[str]:
        """So no variable of the image reaches the supervisor, known to us or not."""
        return [
            name for name in self._environment() if name not in (*SET_BY_DAEMON, *launch.ENVIRONMENT, SEAL_VARIABLE)
        ]

    def _command(self) -> list[str]:
        entrypoint, command = self._fields["entrypoint"], self._fields["command"]
        if entrypoint is None:
            entrypoint, command = self.image["Config"].get("Entrypoint"), command or self.image["Config"].get("Cmd")
        words = [*([] if entrypoint == [""] else entrypoint or []), *(command or [])]
        if not words:
            raise options.invalid("neither the task nor the image says what to run", "Set `command`.")
        return words

    def _own_mounts(self) -> list[tuple[str, str, str]]:
        fields = self._fields
        mounts = [(mount["Target"], "ro" if mount["ReadOnly"] else "rw", "mounts") for mount in fields["mounts"]]
        mounts += [(path, "ro" if "ro" in text.split(",") else "rw", "tmpfs") for path, text in fields["tmpfs"].items()]
        return mounts

    def to_make_read_only(self) -> list[str]:
        """Paths that a spec may mount writable, and that the workload gets read-only."""
        policy = self._fields["policy"]
        ipc = {path for vendor in vendors.of(self.devices) for path in vendors.IPC_PATHS.get(vendor, ())}
        wanted_as_they_are = {*policy["read_write"], *(path for path, _, _ in self._own_mounts())}
        return sorted(ipc.union(policy["accept_read_only"]) - wanted_as_they_are) if self.devices else []

    def plan(self, runtime_path: str, inquiry: Inquiry | None, has_host_dev: bool) -> Plan:
        fields = self._fields
        return {
            "runtime": runtime_path,
            "has_devices": bool(self.devices),
            "inquiry": inquiry,
            "has_init": fields["init"],
            "user": fields["user"] or self.image["Config"].get("User") or "",
            "is_tasks_user": bool(fields["user"]),
            "groups": fields["groups"],
            "environment": self._environment(),
            "policy": fields["policy"],
            "mounts": self._own_mounts(),
            "volumes": sorted(os.path.join("/", path) for path in self.image["Config"].get("Volumes") or ()),
            "compat": {option: table for option, (_, table) in vendors.COMPAT.items() if fields[option]},
            "has_host_dev": has_host_dev,
        }

    def container_config(self, seal: str, info: dict[str, Any], is_inquiry: bool) -> dict[str, Any]:
        """All but the supervisor's own entrypoint and mounts."""
        fields, environment = self._fields, self._environment()
        passed = {name: environment[name] for name in SET_BY_DAEMON if name in environment}
        passed.update({**launch.ENVIRONMENT, SEAL_VARIABLE: seal})
        ports = {} if is_inquiry else fields["published_ports"]
        has_devices = self.devices and not is_inquiry
        return {
            "Image": self.image["Id"],
            "Cmd": self._command(),
            # Docker unsets a name that has no value, and Podman one in UnsetEnv.
            "Env": [*self._withheld(), *(f"{name}={value}" for name, value in passed.items())],
            "UnsetEnv": self._withheld(),
            "User": "0:0",
            "WorkingDir": fields["working_dir"] or "",
            "OpenStdin": bool(fields["interactive"]),
            "StdinOnce": self.is_attached,
            "Tty": bool(fields["tty"]),
            "ExposedPorts": {port: {} for port in ports},
            "Healthcheck": {"Test": ["NONE"]},  # It would run outside the confinement.
            "Labels": {
                **fields["labels"],
                IMAGE_LABEL: self._given["image"],
                SUMMARY_LABEL: json.dumps(self.summary(), sort_keys=True),
            },
            "HostConfig": {
                "Mounts": list(fields["mounts"]),
                "Tmpfs": fields["tmpfs"],
                "DeviceRequests": [{"Driver": "cdi", "DeviceIDs": self.devices}] if has_devices else [],
                "CapDrop": ["ALL"],
                "CapAdd": ["SETUID", "SETGID", "SETPCAP"],  # For the supervisor to become the user.
                "SecurityOpt": hosts.security_options(info),
                "Init": False,
                "CgroupParent": "" if is_inquiry else self._cgroup_parent.get(info["CgroupDriver"], ""),
                "NetworkMode": fields["network_mode"],
                "PortBindings": ports,
                "ReadonlyRootfs": fields["read_only"],
                "RestartPolicy": {"Name": "no" if is_inquiry else fields["restart_policy"]},
                "Ulimits": fields["ulimits"],
                **limits.host_config(fields, info),
            },
        }

    def verify_kept(self, details: dict[str, Any], is_inquiry: bool) -> None:
        """A daemon drops what it can't do or doesn't know, at most with a warning."""
        limits.verify_kept(self._fields, details["HostConfig"])
        parents = () if is_inquiry else self._cgroup_parent.values()
        if parents and details["HostConfig"]["CgroupParent"] not in parents:
            message = "the daemon doesn't put the container into the lease's slice"
            raise BenchleaseError("lease_unsupported", message, "It needs the cgroup driver systemd or cgroupfs.")
        offered = self.image["Config"].get("Env") or ()
        withheld = self._withheld()
        for entry in set(offered).intersection(details["Config"]["Env"]):
            if "=" in entry and (name := entry.partition("=")[0]) in withheld:
                raise BenchleaseError(
                    "docker_error",
                    f"the daemon would pass the image's {name} to the supervisor, although told not to",
                    "Upgrade the daemon.",
                )
