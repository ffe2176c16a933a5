"""Bytes to and from a container, through the SDK."""

from __future__ import annotations

import os
import re
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from docker.errors import APIError, NotFound, create_api_error_from_http_exception
from requests import HTTPError

from ...cdi.paths import SUPERVISOR
from .. import archive

STDOUT, STDERR = 1, 2
MAX_OUTPUT_BYTES = 1 << 20
ENDING_SECONDS = 10


def to_supervisor(client: Any, container: str, files: dict[str, bytes]) -> None:
    """`files` are by their full paths in its directory."""
    by_name = {os.path.basename(path): content for path, content in files.items()}
    client.put_archive(container, SUPERVISOR, archive.packed(by_name, {}))


def download(client: Any, container: str, path: str) -> bytes:
    """Empty if there is no such file."""
    deadline = time.monotonic() + ENDING_SECONDS
    while True:
        try:
            return archive.only_file(client.get_archive(container, path)[0])
        except NotFound:
            return b""
        except APIError as error:
            # Podman enters the namespaces of a container that it takes to be running, and that may have just ended.
            if not re.search("/proc/|no such process", str(error.explanation)) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def mentions(client: Any, container: str, directory: str, word: bytes) -> bool:
    """Whether some file in the directory has the word."""
    seen = b""
    with suppress(NotFound):
        for chunk in client.get_archive(container, directory)[0]:
            if word in (seen := seen[-len(word) :] + chunk):
                return True
    return False


def _streaming(client: Any, method: str, path: str, **request: Any) -> Any:
    url = f"{client.base_url}/v{client.api_version}{path}"
    response = client.request(method, url, stream=True, **request)
    try:
        response.raise_for_status()
    except HTTPError as error:
        create_api_error_from_http_exception(error)
    return response


def _frames(source: Any) -> Iterator[tuple[int, bytes]]:
    while header := source.read(8):
        stream, size = struct.unpack(">B3xI", header)
        yield stream, source.read(size)


def log(client: Any, container: str, has_terminal: bool, since: float) -> Iterator[bytes]:
    """The SDK's own reader takes a terminal's log one byte at a time."""
    query = {"stdout": 1, "stderr": 1, "since": f"{since:.9f}"}
    with _streaming(client, "GET", f"/containers/{container}/logs", params=query, timeout=client.timeout) as response:
        yield from response.iter_content(1 << 16) if has_terminal else (chunk for _, chunk in _frames(response.raw))


def run_exec(client: Any, process: str) -> Iterator[tuple[int, bytes]]:
    """What it prints, with the stream. The SDK's own reader goes behind the buffer, and can lose the start."""
    # Without the upgrade, HTTP would close an ssh connection right after the headers. With it, HTTP sees no body.
    request = {"json": {"Detach": False}, "headers": {"Connection": "Upgrade", "Upgrade": "tcp"}, "timeout": None}
    response = _streaming(client, "POST", f"/exec/{process}/start", **request)
    yield from _frames(response.raw._fp.fp)
    with suppress(BrokenPipeError):  # The SDK says goodbye to an ssh that may have gone.
        response.close()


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
