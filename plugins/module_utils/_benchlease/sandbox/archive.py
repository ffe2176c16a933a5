"""Files into and out of a container, as the tar archives that the daemon takes and gives."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Iterable

MAX_BYTES = 64 << 20


def packed(files: dict[str, bytes], modes: dict[str, int]) -> bytes:
    """They are root's, in this order, with mode 0600 unless `modes` has another. A directory's name ends in /."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), modes.get(name, 0o600)
            entry.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def only_file(chunks: Iterable[bytes]) -> bytes:
    """Empty if the archive holds something else, or too much: an image can put anything at a path."""
    archive = bytearray()
    for chunk in chunks:
        archive += chunk
        if len(archive) > MAX_BYTES:
            return b""
    if not archive:
        return b""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        entry = tar.next()
        file = tar.extractfile(entry) if entry and entry.isfile() and entry.size <= MAX_BYTES else None
        return file.read() if file else b""
