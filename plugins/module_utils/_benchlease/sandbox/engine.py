"""A container engine through its own command, which needs no SDK."""

from __future__ import annotations

import json
import os
import re

from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from . import record


class Engine:
    """The docker command, or else podman's."""

    def __init__(self, names: tuple[str, ...] = ("docker", "podman")) -> None:
        found = (f"{place}/{name}" for name in names for place in os.get_exec_path())
        self._program = next((path for path in found if os.path.isfile(path)), "")
        if not self._program:
            raise BenchleaseError("missing_dependency", "there is no docker or podman on PATH", "Install either.")

    def ask(self, *words: str, variables: dict[str, str] | None = None) -> bytes:
        status, answer, errors = spawn.output_of([self._program, *words], {**os.environ, **(variables or {})})
        if status:
            message = record.without_secrets(f"{self._program} {words[0]} failed: {errors}")
            raise BenchleaseError("docker_error", message, "You need to be allowed to use the sandbox's daemon.")
        return answer

    def find(self, name: str) -> record.Sandbox:
        try:
            return record.Sandbox(json.loads(self.ask("container", "inspect", record.checked_name(name)))[0])
        except BenchleaseError as error:
            raise record.missing(name) if "no such container" in error.msg.lower() else error from None

    def id_of(self, container: str) -> str:
        """A whole id needs no daemon, so it serves for an engine that the command doesn't use."""
        if re.fullmatch("[0-9a-f]{64}", container):
            return container
        return self.ask("container", "inspect", "--format={{.Id}}", record.checked_name(container)).decode().strip()

    def download(self, container: str, path: str) -> bytes:
        """Streamed, so that the size limit holds. The imports are slow, and `exec` needs neither."""
        import subprocess

        from . import archive

        command = [self._program, "cp", f"{container}:{path}", "-"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as copy:
            return archive.only_file(iter(lambda: copy.stdout.read(1 << 16) if copy.stdout else b"", b""))

    def become(self, words: list[str], variables: dict[str, str]) -> None:
        added = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
        spawn.become([self._program, *words], {**procfs.initial_environment(), **added})
