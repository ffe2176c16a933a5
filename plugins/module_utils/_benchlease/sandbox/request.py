"""What a task asks for, in one spelling, and the container that this comes to."""

from __future__ import annotations

import json
import shlex
from typing import TYPE_CHECKING, Any

from ..cdi import names, paths
from ..cdi.policy import Policy
from ..errors import BenchleaseError
from . import runtime
from .plan import VERSION

if TYPE_CHECKING:
    from .plan import Plan

SUMMARY_LABEL = "benchlease.confine.request"
AS_GIVEN = ("user", "working_dir", "network_mode", "read_only", "restart_policy", "shm_size")
# The daemon has its own value for these, which would hide the workload's.
SET_BY_DAEMON = ("PATH", "HOSTNAME")


def _invalid(msg: str, hint: str) -> BenchleaseError:
    return BenchleaseError("invalid_option", msg, hint)


def _texts(option: str, given: dict[str, object] | None) -> dict[str, str]:
    texts = {}
    for name, value in (given or {}).items():
        if not isinstance(value, str):
            raise _invalid(f"{option}.{name} isn't text", "Put the value in quotes, so that YAML leaves it as it is.")
        if not name or "=" in name or "\0" in name + value:
            raise _invalid(f"{option} has the unusable entry {name!r}", "A name has no =, and nothing has a NUL.")
        texts[name] = value
    return texts


def _words(command: object) -> list[str] | None:
    if command is None:
        return None
    try:
        return [str(word) for word in command] if isinstance(command, list) else shlex.split(str(command))
    except ValueError as error:
        raise _invalid(f"command can't be split into words: {error}", "Give it as a list.") from None


def _mount(given: dict[str, Any]) -> dict[str, Any]:
    target = paths.normal(given["target"], "mounts")
    paths.refuse_exposure(target, "mounts")
    paths.refuse_too_broad(target, "mounts")
    return {"Type": given["type"], "Source": given["source"] or "", "Target": target, "ReadOnly": given["read_only"]}


class Request:
    def __init__(self, options: dict[str, Any]) -> None:
        self.devices = names.checked_ids(options["cdi_devices"])
        is_cuda = any(device.startswith("nvidia.com/") for device in self.devices)
        self._env = _texts("env", options["env"])
        self._fields: dict[str, Any] = {
            **{name: options[name] for name in AS_GIVEN},
            "command": _words(options["command"]),
            "entrypoint": options["entrypoint"],
            "cdi_devices": self.devices,
            "policy": {**vars(Policy(options["policy"])), "baseline": options["policy"]["baseline"]},
            "cuda_compat": {"auto": is_cuda, "on": True, "off": False}[options["cuda_compat"]],
            "groups": sorted(set(options["groups"])),
            "mounts": sorted(map(_mount, options["mounts"]), key=lambda mount: mount["Target"]),
            "labels": _texts("labels", options["labels"]),
            "env": sorted(self._env),
        }

    def summary(self, image_id: str) -> dict[str, Any]:
        """Safe to show: it has the names in `env`, not the values. Unset options are left out, so new ones can come."""
        return {name: value for name, value in {**self._fields, "image": image_id}.items() if value is not None}

    def has_env_of(self, plan: Plan) -> bool:
        """The values are compared with the plan, because even a digest in a label would give a weak secret away."""
        return self._env.items() <= plan["environment"].items()

    def _environment(self, image: dict[str, Any]) -> dict[str, str]:
        entries = (entry.partition("=") for entry in image["Config"].get("Env") or ())
        return {**{name: value for name, _, value in entries if name}, **self._env}

    def _command(self, image: dict[str, Any]) -> list[str]:
        entrypoint, command = self._fields["entrypoint"], self._fields["command"]
        if entrypoint is None:
            entrypoint, command = image["Config"].get("Entrypoint"), command or image["Config"].get("Cmd")
        words = [*([] if entrypoint == [""] else entrypoint or []), *(command or [])]
        if not words:
            raise _invalid("neither the task nor the image says what to run", "Set `command`.")
        return words

    def plan(self, image: dict[str, Any], runtime_path: str, only_resolve: bool) -> Plan:
        return {
            "version": VERSION,
            "runtime": runtime_path,
            "has_devices": bool(self.devices),
            "only_resolve": only_resolve,
            "user": self._fields["user"] or image["Config"].get("User") or "",
            "may_be_root": bool(self._fields["user"]),
            "groups": self._fields["groups"],
            "environment": self._environment(image),
            "policy": self._fields["policy"],
            "mounts": {mount["Target"]: "ro" if mount["ReadOnly"] else "rw" for mount in self._fields["mounts"]},
            "cuda_compat": self._fields["cuda_compat"],
        }

    def container_config(
        self, image: dict[str, Any], runtime_path: str, own_mounts: list[dict[str, Any]], only_resolve: bool
    ) -> dict[str, Any]:
        fields, environment = self._fields, self._environment(image)
        passed = {**{name: environment[name] for name in SET_BY_DAEMON if name in environment}, **runtime.ENVIRONMENT}
        # A name without a value unsets it. So no variable of the image reaches the supervisor, known to us or not.
        withheld = [name for name in environment if name not in passed]
        has_devices = self.devices and not only_resolve
        return {
            "Image": image["Id"],
            "Entrypoint": runtime.entrypoint(runtime_path),
            "Cmd": self._command(image),
            "Env": [*withheld, *(f"{name}={value}" for name, value in passed.items())],
            "User": "0:0",
            "WorkingDir": fields["working_dir"] or "",
            "Healthcheck": {"Test": ["NONE"]},  # It would run outside the confinement.
            "Labels": {
                **fields["labels"],
                SUMMARY_LABEL: json.dumps(self.summary(image["Id"]), sort_keys=True),
            },
            "HostConfig": {
                "Mounts": [*own_mounts, *fields["mounts"]],
                "DeviceRequests": [{"Driver": "cdi", "DeviceIDs": self.devices}] if has_devices else [],
                "CapDrop": ["ALL"],
                "CapAdd": ["SETUID", "SETGID", "SETPCAP"],  # For the supervisor to become the user.
                "SecurityOpt": ["no-new-privileges"],
                "Init": False,
                "NetworkMode": fields["network_mode"],
                "ReadonlyRootfs": fields["read_only"],
                "RestartPolicy": {"Name": "no" if only_resolve else fields["restart_policy"]},
                "ShmSize": fields["shm_size"] or 0,
            },
        }
