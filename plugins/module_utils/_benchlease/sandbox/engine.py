"""A container engine through its own command, which needs no SDK."""

from __future__ import annotations

import _socket
import json
import os
import re

from ..config.locations import ENGINE_SOCKETS
from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from . import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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

    def _inspect_on_socket(self, name: str) -> Any:
        """Starting the command takes far longer. None unless this works, so that every error is the command's."""
        scheme, _, path = self._configured_host().partition("://")
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            if scheme != "unix" or connection.connect_ex(path):
                return None
            connection.sendall(f"GET /containers/{name}/json HTTP/1.0\r\n\r\n".encode())
            head, _, body = b"".join(iter(lambda: connection.recv(1 << 16), b"")).partition(b"\r\n\r\n")
        finally:
            connection.close()
        return json.loads(body) if head.split()[1:2] == [b"200"] else None

    def find(self, name: str, may_be_id: bool = False) -> record.Sandbox:
        try:
            details = self._inspect_on_socket(record.checked_name(name))
            details = details or json.loads(self.ask("container", "inspect", name))[0]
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
        if re.fullmatch("[0-9a-f]{64}", container):
            return container
        return self.ask("container", "inspect", "--format={{.Id}}", record.checked_name(container)).decode().strip()

    def download(self, container: str, path: str) -> bytes:
        """Streamed, so that the size limit holds. The imports are slow, and `exec` needs neither."""
        import subprocess

        from . import archive

        command = [self.program, "cp", f"{container}:{path}", "-"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as copy:
            return archive.only_file(iter(lambda: copy.stdout.read(1 << 16) if copy.stdout else b"", b""))

    def become(self, words: list[str], variables: dict[str, str]) -> None:
        added = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
        spawn.become([self.program, *words], {**procfs.initial_environment(), **added})
