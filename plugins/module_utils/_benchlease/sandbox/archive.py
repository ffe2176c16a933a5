"""Files into and out of a container, through the daemon's archive API."""

from __future__ import annotations

import io
import tarfile
from typing import Any

from docker.errors import NotFound


def upload(client: Any, container: str, directory: str, files: dict[str, bytes], mode: int) -> None:
    """The files are root's, and are written in this order."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), mode
            tar.addfile(entry, io.BytesIO(content))
    client.put_archive(container, directory, archive.getvalue())


def download(client: Any, container: str, path: str) -> bytes | None:
    try:
        chunks, _ = client.get_archive(container, path)
    except NotFound:
        return None
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
        entry = tar.next()
        file = tar.extractfile(entry) if entry and entry.isfile() else None
        return file.read() if file else None
