"""Bytes to and from a container, through its daemon."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress

from ...cdi.paths import SUPERVISOR
from ...engine_socket import frames
from .. import archive
from .api import Client, NotFoundError, RefusedError

STDOUT, STDERR = 1, 2
MAX_OUTPUT_BYTES = 1 << 20
ENDING_SECONDS = 10


def to_supervisor(client: Client, container: str, files: dict[str, bytes]) -> None:
    """`files` are by their full paths in its directory."""
    by_name = {os.path.basename(path): content for path, content in files.items()}
    client.upload(container, SUPERVISOR, archive.packed(by_name, {}))


def download(client: Client, container: str, path: str) -> bytes:
    """Empty if there is no such file."""
    deadline = time.monotonic() + ENDING_SECONDS
    while True:
        try:
            return archive.only_file(client.archive_of(container, path))
        except NotFoundError:
            return b""
        except RefusedError as error:
            # Podman enters the namespaces of a container that it takes to be running, and that may have just ended.
            if not re.search("/proc/|no such process", str(error)) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def mentions(client: Client, container: str, directory: str, word: bytes) -> bool:
    """Whether some file in the directory has the word."""
    seen = b""
    with suppress(NotFoundError):
        for chunk in client.archive_of(container, directory):
            if word in (seen := seen[-len(word) :] + chunk):
                return True
    return False


def log(client: Client, container: str, has_terminal: bool, since: float) -> Iterator[bytes]:
    with client.stream("GET", f"/containers/{container}/logs", stdout=1, stderr=1, since=f"{since:.9f}") as answer:
        yield from (
            iter(lambda: answer.read(1 << 16), b"") if has_terminal else (chunk for _, chunk in frames(answer.read))
        )


def run_exec(client: Client, process: str) -> Iterator[tuple[int, bytes]]:
    """What it prints, with the stream."""
    with client.stream("POST", f"/exec/{process}/start", {"Detach": False}, is_patient=True) as answer:
        yield from frames(answer.read)


class Tail:
    """The end of some output, which a workload could make endless."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.is_cut = False

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        self.is_cut |= len(self._kept) > MAX_OUTPUT_BYTES
        del self._kept[:-MAX_OUTPUT_BYTES]

    def text(self) -> str:
        return self._kept.decode(errors="replace")
