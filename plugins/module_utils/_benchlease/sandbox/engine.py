"""A container engine through its own command, or where that would be slow, on its socket."""

from __future__ import annotations

import _thread
import os
import sys
import time

from .. import quick_json
from ..config.locations import ENGINE_SOCKETS
from ..engine_socket import Answer, frames
from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from . import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .plan import Visit


def exec_words(sandbox: record.Sandbox, visit: Visit, *flags: str) -> tuple[list[str], dict[str, str]]:
    argv, directory, variables = sandbox.visit(visit)
    # Only the variables' names are arguments, since those show in ps.
    passed = [f"--env={name}" for name in variables]
    return ["exec", *flags, f"--workdir={directory}", *passed, sandbox.id, *argv], variables


class Engine:
    """The docker command, or else podman's."""

    def __init__(self, names: tuple[str, ...] = ("docker", "podman")) -> None:
        found = (f"{place}/{name}" for name in names for place in os.get_exec_path())
        self.program = next((path for path in found if os.path.isfile(path)), "")
        if not self.program:
            raise BenchleaseError("missing_dependency", "there is no docker or podman on PATH", "Install either.")
        self.is_podman = self.program.endswith("/podman")

    def ask(self, *words: str, variables: dict[str, str] | None = None) -> bytes:
        status, answer, errors = spawn.output_of([self.program, *words], {**os.environ, **(variables or {})})
        if status:
            message = record.without_secrets(f"{self.program} {words[0]} failed: {errors}")
            raise BenchleaseError("docker_error", message, "You need to be allowed to use the sandbox's daemon.")
        return answer

    def _configured_host(self) -> str:
        """The daemon's address, if it can be told without running the command."""
        if self.is_podman or os.environ.get("DOCKER_CONTEXT"):
            return ""
        directory = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
        has_contexts = os.path.exists(f"{directory}/contexts")
        return os.environ.get("DOCKER_HOST") or ("" if has_contexts else f"unix://{ENGINE_SOCKETS['docker']}")

    def host(self) -> str:
        """The address of the daemon that the command uses. For Podman, that of its socket."""
        if self.is_podman:
            own = f"/run/user/{os.geteuid()}/podman/podman.sock" if os.geteuid() else ENGINE_SOCKETS["podman"]
            return os.environ.get("CONTAINER_HOST") or f"unix://{own}"
        asking = "context", "inspect", "--format={{.Endpoints.docker.Host}}"
        return self._configured_host() or self.ask(*asking).decode().strip()

    def _on_socket(self, method: str, target: str, body: object = None) -> Answer:
        """Starting the command takes far longer. Raises an OSError unless the daemon is here, and agrees."""
        scheme, _, path = self._configured_host().partition("://")
        answer = Answer(
            path if scheme == "unix" else "", method, target, quick_json.dumps(body).encode() if body else b""
        )
        if answer.status >= 300:
            answer.close()
            raise OSError(f"the daemon answers {target} with status {answer.status}")
        return answer

    def _try_on_socket(self, method: str, target: str, body: object = None) -> Any:
        """None unless this works, so that the command gets to say what is wrong."""
        try:
            with self._on_socket(method, target, body) as answer:
                return quick_json.loads(answer.read())
        except (OSError, ValueError):
            return None

    def execute(self, sandbox: record.Sandbox, visit: Visit, has_terminal: bool) -> int:
        """Run a command with this process's streams, and return its status."""
        argv, directory, variables = sandbox.visit(visit)
        config = {**record.exec_config(argv, directory, variables), "AttachStdin": True}
        if has_terminal or not (made := self._try_on_socket("POST", f"/containers/{sandbox.id}/exec", config)):
            self.become(*exec_words(sandbox, visit, "--interactive", *["--tty"] * has_terminal))
        with self._on_socket("POST", f"/exec/{made['Id']}/start", {"Detach": False}) as answer:
            _thread.start_new_thread(answer.pass_input, (0,))
            for stream, chunk in frames(answer.read):
                output = sys.stdout.buffer if stream == 1 else sys.stderr.buffer
                output.write(chunk)
                output.flush()
        while True:  # It may have closed its streams and gone on.
            with self._on_socket("GET", f"/exec/{made['Id']}/json") as answer:
                if not (state := quick_json.loads(answer.read()))["Running"]:
                    return int(state["ExitCode"])
            time.sleep(0.01)

    def find(self, name: str, may_be_id: bool = False) -> record.Sandbox:
        try:
            details = self._try_on_socket("GET", f"/containers/{record.checked_name(name)}/json")
            details = details or quick_json.loads(self.ask("container", "inspect", name))[0]
        except BenchleaseError as error:
            raise record.missing(name) if "no such container" in error.msg.lower() else error from None
        if details["Name"].lstrip("/") != name and not may_be_id:  # The daemon also matches the start of an id.
            raise record.missing(name)
        return record.Sandbox(details)

    def sandbox_ids(self) -> list[str]:
        """Of all containers with a sandbox's label, which an image can bring too."""
        return self.ask("ps", "--all", "--quiet", f"--filter=label={record.SUMMARY_LABEL}").decode().split()

    def id_of(self, container: str) -> str:
        """A whole id needs no daemon, so it serves for an engine that the command doesn't use."""
        if record.is_hex(container, 64):
            return container
        return self.ask("container", "inspect", "--format={{.Id}}", record.checked_name(container)).decode().strip()

    def download(self, container: str, path: str) -> bytes:
        """Streamed, so that the size limit holds. The imports are slow, and `exec` needs neither."""
        import subprocess

        from . import archive

        command = [self.program, "cp", f"{container}:{path}", "-"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as copy:
            return archive.only_file(iter(lambda: copy.stdout.read(1 << 16) if copy.stdout else b"", b""))

    def become(self, words: list[str], variables: dict[str, str]) -> NoReturn:
        added = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
        spawn.become([self.program, *words], {**procfs.initial_environment(), **added})
