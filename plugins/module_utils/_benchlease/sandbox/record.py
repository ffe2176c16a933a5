"""A sandbox as the daemon describes it. It needs no SDK, so the command uses it too."""

from __future__ import annotations

import os

from .. import quick_json
from ..cdi.paths import SUPERVISOR
from ..errors import BenchleaseError
from . import launch, plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SUMMARY_LABEL = "benchlease.confine.request"
IMAGE_LABEL = "benchlease.confine.image"  # As the task spelled it.
SCAFFOLD = "benchlease-scaffold-"  # Starts the name of a container that lasts only a moment.
RUNTIME_VOLUME = "benchlease-runtime-"  # And a digest.
SECRET = f"(/{launch.PRIVATE}/|{plan.SEAL_VARIABLE}=)[0-9a-f]{{32}}"


def is_hex(text: str, length: int) -> bool:
    return len(text) == length and not text.strip("0123456789abcdef")


def is_runtime_volume(name: str) -> bool:
    return name.startswith(RUNTIME_VOLUME) and is_hex(name.removeprefix(RUNTIME_VOLUME), 16)


def checked_name(name: str) -> str:
    if not (name.isascii() and name[:1].isalnum() and all(letter.isalnum() or letter in "_.-" for letter in name)):
        hint = "Use letters, digits and _.-, and start with a letter or a digit."
        raise BenchleaseError("invalid_option", f"{name!r} isn't a container's name", hint)
    return name


def without_secrets(text: str) -> str:
    """A workload may get to read a task's log, and must not learn these from it."""
    import re  # `sandbox exec` needn't wait for it.

    return re.sub(SECRET, r"\1********", text)


def missing(name: str) -> BenchleaseError:
    return BenchleaseError("missing_sandbox", f"there is no sandbox named {name}", "See: benchlease sandbox ls")


def exec_config(argv: list[str], directory: str, variables: dict[str, str]) -> dict[str, object]:
    """What the daemon's API takes for the result of `Sandbox.visit`."""
    listed = [f"{name}={value}" for name, value in variables.items()]
    return {"Cmd": argv, "WorkingDir": directory, "Env": listed, "AttachStdout": True, "AttachStderr": True}


class Sandbox:
    def __init__(self, details: dict[str, Any]) -> None:
        self.details = details
        self.id: str = details["Id"]
        self.name: str = details["Name"].lstrip("/")
        self.is_running: bool = details["State"]["Running"]
        self.started_again_at = 0.0  # By the daemon's clock, if this process has done that.
        volumes = {mount["Destination"]: mount.get("Name") or "" for mount in details["Mounts"]}
        self.own_volume: str | None = volumes.get(SUPERVISOR)
        self.runtime_volume: str | None = next(filter(is_runtime_volume, volumes.values()), None)
        label = (details["Config"]["Labels"] or {}).get(SUMMARY_LABEL)
        # An image can bring the label, but not a named volume.
        if not (label and self.runtime_volume):
            raise BenchleaseError(
                "not_a_sandbox",
                f"there is a container named {self.name} that docker_gpu_sandbox didn't make",
                "Choose another name, or remove that container yourself.",
            )
        self.runtime_path = next(path for path, volume in volumes.items() if volume == self.runtime_volume)
        self.summary: dict[str, Any] = quick_json.loads(label)
        variables = (entry.partition("=") for entry in details["Config"]["Env"] or ())
        self.seal = next((value for name, _, value in variables if name == plan.SEAL_VARIABLE), "")

    def shown(self) -> Any:
        return quick_json.loads(without_secrets(quick_json.dumps(self.details)))

    def runs_on_this_host(self) -> bool:
        """A remote daemon's process ids and device numbers mean something else here."""
        try:
            with open(f"/proc/{self.details['State']['Pid']}/cgroup", "rb") as cgroups:
                return self.id.encode() in cgroups.read()
        except OSError:
            return False

    @property
    def restarts_with_devices(self) -> bool:
        return bool(self.summary.get("cdi_devices")) and self.summary.get("restart_policy", "no") != "no"

    @property
    def failed_to_restart(self) -> bool:
        """The daemon's last try to start it failed, and it won't try again."""
        return self.restarts_with_devices and not self.is_running and bool(self.details["State"].get("Error"))

    def refuse_other_version(self) -> None:
        if self.summary.get("supervisor") != plan.VERSION:
            raise BenchleaseError(
                "outdated_sandbox",
                f"another release of benchlease.confine made {self.name}",
                "Run its docker_gpu_sandbox task again, from this release.",
            )

    def visit(self, visit: plan.Visit) -> tuple[list[str], str, dict[str, str]]:
        """The command, directory and variables for the daemon's exec."""
        self.refuse_other_version()
        if not self.is_running:
            raise BenchleaseError("sandbox_stopped", f"{self.name} isn't running", "Start it, with `state: started`.")
        # The workload can read this process's arguments, but not its directory or its variables.
        directory = os.path.dirname(self.details["Path"])
        module = launch.visit_module(self.details["Args"])
        return launch.command(".", module), directory, {plan.VISIT_VARIABLE: quick_json.dumps(visit)}
