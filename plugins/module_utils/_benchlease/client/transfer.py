"""Files to a bench and back, as tar streams on the connection that is open already. The bench isn't trusted."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any

from ..cdi.paths import is_within
from ..errors import BenchleaseError
from ..kernel.descriptors import memfd_create

if TYPE_CHECKING:
    from .remote import RemoteBench

CHUNK = 1 << 20
F_SETPIPE_SZ = 1031
PROGRESS_SECONDS = 0.2
MARK = "benchlease-files"  # A login's start-up files may print things ahead of it.
SESSION = ["-T", "-x", "-oClearAllForwardings=yes"]


def names_to_send(given: list[str]) -> dict[str, str]:
    """By its name on the bench, each path here."""
    found: dict[str, str] = {}
    for path in given:
        if not os.access(path, os.R_OK) or not (os.path.isfile(path) or os.path.isdir(path)):
            raise BenchleaseError(
                "usage", f"--send: {path} isn't a file or directory that you can read", "Check its name."
            )
        name = "." if os.path.normpath(path) == "." else os.path.basename(os.path.abspath(path))
        if found.setdefault(name, os.path.realpath(path)) != os.path.realpath(path):
            raise BenchleaseError(
                "usage", f"--send has two things named {name}", "Send the directories that hold them."
            )
    return found


def names_to_fetch(given: list[str]) -> list[str]:
    for path in given:
        if not path or path.startswith("/") or ".." in path.split("/"):
            hint = "Give it as the command would in its directory. It gets the same path here."
            raise BenchleaseError("usage", f"--fetch: {path!r} isn't a relative path without ..", hint)
    return list(dict.fromkeys(map(os.path.normpath, given)))


class _Counted:
    """A stream that shows how much has passed, if standard error is a terminal."""

    def __init__(self, stream: IO[bytes], verb: str, total: int = 0) -> None:
        self._stream, self._verb, self._total = stream, verb, total
        self._count, self._shown_at, self._is_shown = 0, time.monotonic(), False

    def tell(self) -> int:
        return self._count

    def write(self, data: bytes) -> None:
        self._add(self._stream.write(data))

    def read(self, size: int) -> bytes:
        self._add(len(data := self._stream.read(size)))
        return data

    def _add(self, size: int) -> None:
        self._count += size
        if time.monotonic() > self._shown_at + PROGRESS_SECONDS and os.isatty(2):
            of_all = f" of {max(self._total, self._count) / 1e6:.1f}" * bool(self._total)
            os.write(2, f"\rbenchlease: {self._verb} {self._count / 1e6:.1f}{of_all} MB".encode())
            self._shown_at, self._is_shown = time.monotonic(), True

    def end(self) -> None:
        if self._is_shown:
            os.write(2, b"\r\033[K")


@contextmanager
def _session(bench: RemoteBench, deed: str, words: list[str], **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Raises afterwards if the command there has failed."""
    with open(memfd_create("stderr"), "w+b") as errors:
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(bench.ssh_command(SESSION, *words), stderr=errors, **streams) as ssh,
        ):
            with suppress(OSError):  # A larger pipe means fewer switches between the two processes.
                fcntl.fcntl((ssh.stdout or ssh.stdin or errors).fileno(), F_SETPIPE_SZ, CHUNK)
            try:
                yield ssh
            except BrokenPipeError:
                raise
            except BaseException:
                ssh.kill()
                raise
        if ssh.wait():
            said = os.pread(errors.fileno(), 2000, 0).decode(errors="replace").splitlines()
            causes = [line.removeprefix("tar: ") for line in said if "Exiting with failure" not in line]
            message = f"{bench.host}: {deed} failed: {'; '.join(causes) or 'the connection was closed'}"
            raise BenchleaseError("transfer_failed", message, "Check the paths, and the room on both disks.")


def _size_of(path: str) -> int:
    files = (os.path.join(directory, name) for directory, _, names in os.walk(path) for name in names)
    return os.path.getsize(path) + sum(os.lstat(file).st_size for file in files)


def send(bench: RemoteBench, paths: dict[str, str], directory: str) -> None:
    """A link inside a directory stays a link."""
    unpack = ["tar", "-x", "-b", str(CHUNK // 512), "--no-same-owner", "--no-overwrite-dir", "-f", "-", "-C", directory]
    with _session(bench, "sending", unpack, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as ssh:
        stream: Any = _Counted(ssh.stdin, "sent", sum(map(_size_of, paths.values())) if os.isatty(2) else 0)  # type: ignore[arg-type]
        try:
            with tarfile.TarFile(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT, copybufsize=CHUNK) as archive:
                for name, path in paths.items():
                    archive.add(path, name)
        finally:
            stream.end()


def fetch(bench: RemoteBench, names: list[str], directory: str, tell: Callable[[str], object]) -> None:
    """Into the current directory. A link comes back as what it leads to."""
    pack = ["echo", MARK, "&&", "tar", "-ch", "--hard-dereference", "-f", "-", "-C", directory, "--null", "-T", "-"]
    with open(memfd_create("names"), "w+b", buffering=0) as listed:
        listed.write(b"".join(os.fsencode(f"./{name}\0") for name in names))
        listed.seek(0)
        with _session(bench, "fetching", pack, stdin=listed, stdout=subprocess.PIPE) as ssh:
            source: Any = ssh.stdout
            while (line := source.readline(CHUNK)) and not line.endswith(f"{MARK}\n".encode()):
                pass
            stream: Any = _Counted(source, "fetched")
            try:
                if line:
                    unpack(stream, names, tell)
            finally:
                stream.end()


def unpack(stream: IO[bytes], names: list[str], tell: Callable[[str], object]) -> None:
    """Only files and directories, and only at or below the `names`."""
    roots = {name: os.path.realpath(name) for name in names}
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
            for member in archive:
                path = os.path.normpath(member.name)
                real_path = os.path.realpath(path)
                is_asked = any(is_within(real_path, root) for root in roots.values())
                if not (is_asked and (member.isdir() or member.isfile())):
                    tell(f"{member.name} wasn't fetched: it isn't a file or directory within {' or '.join(names)}")
                elif content := archive.extractfile(member):
                    _store(content, real_path, member.mode)
                else:
                    os.makedirs(real_path, exist_ok=True)
    except tarfile.TarError as error:
        raise BenchleaseError("transfer_failed", f"fetching was cut short: {error}", "Try again.") from None


def _store(content: IO[bytes], path: str, mode: int) -> None:
    """An older file stays until the new one is whole."""
    os.makedirs(directory := os.path.dirname(path), exist_ok=True)
    draft = f"{directory}/.benchlease-{os.urandom(8).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o755 | 0o600), "wb") as file:
            shutil.copyfileobj(content, file, CHUNK)
        os.rename(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
