"""What passes between the outside and the supervisor."""

from __future__ import annotations

from .. import quick_json
from ..cdi.paths import SUPERVISOR
from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypedDict

    class Inquiry(TypedDict, total=False):
        """Where the workload's user finds these paths and Python modules. If empty, which specs have the devices."""

        paths: list[str]
        modules: list[str]

    class Place(TypedDict):
        """A path as the workload's user finds it. From `nearest` on, the fields are about that."""

        path: str
        real_path: str
        nearest: str  # The real path, or else the last directory on the way to it that the user can reach.
        is_directory: bool
        mode: int
        uid: int
        gid: int
        allowed: str  # Those of r, w and x that the mode allows.

    class Plan(TypedDict):
        runtime: str  # Where the supervisor's Python is mounted.
        has_devices: bool
        inquiry: Inquiry | None  # Then the supervisor only answers, and nothing is run.
        has_init: bool
        user: str
        is_tasks_user: bool  # Or else it is the image's.
        groups: list[str]
        environment: dict[str, str]
        policy: dict[str, Any]
        mounts: list[tuple[str, str, str]]  # The task's own: path, access, and the option that has it.
        volumes: list[str]  # The image's.
        compat: dict[str, dict[str, tuple[str, ...]]]  # By origin, a vendor's paths by access.
        has_host_dev: bool  # Whether the host's /dev is mounted, to compare the specs' device numbers with.

    class Visit(TypedDict, total=False):
        """What to do in a running sandbox: run `command`, or `locate` a path."""

        command: list[str]
        environment: dict[str, str]
        directory: str | None
        stdin: str  # A file in the supervisor's directory.
        locate: str
        error_prefix: str  # A refusal goes to standard output after this, as JSON.


# Of what a task and a running supervisor tell each other. A task replaces a sandbox whose supervisor has another, which
# ends its workload, so a field that is only added leaves this as it is.
VERSION = 2
PLAN = f"{SUPERVISOR}/plan.json"
CONTEXT = f"{SUPERVISOR}/cdi-context.json"
VERDICT = f"{SUPERVISOR}/verdict.json"
IMAGE_RULES = f"{SUPERVISOR}/image-rules.json"
CALLED_OFF = b"stopped by its task\n"  # In place of a verdict, until the next start.
# Holds a random value that the plan and the verdict repeat, and that neither the image nor the workload ever sees.
SEAL_VARIABLE = "BENCHLEASE_SEAL"
VISIT_VARIABLE = "BENCHLEASE_VISIT"
# A tmpfs may be mounted here, although the supervisor's directory is below.
RUN_DIRECTORIES = ("/run", "/var/run")


def sealed(fields: object, seal: str) -> bytes:
    return f"{seal}\n{quick_json.dumps(fields)}\n".encode()


def unsealed(content: bytes, seal: str) -> Any:
    """None unless it is whole and genuine: a link or a volume can put another file at the same path."""
    if not (content.startswith(f"{seal}\n".encode()) and content.endswith(b"}\n")):
        return None
    return quick_json.loads(content.partition(b"\n")[2])


def verdict_in(content: bytes, seal: str) -> dict[str, Any] | None:
    """Raises the supervisor's error, if that is what it last wrote."""
    verdict: dict[str, Any] | None = unsealed(content, seal)
    if verdict and "error" in verdict:
        raise BenchleaseError(**verdict["error"])
    return verdict
