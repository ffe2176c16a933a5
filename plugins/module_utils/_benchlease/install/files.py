"""Files and links, root's by default, each replaced in one step."""

from __future__ import annotations

import os
import stat
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from ..config import locations
from ..errors import BenchleaseError
from ..kernel import namespaces
from ..kernel.files import remove as remove
from ..kernel.files import write_atomically


class File(NamedTuple):
    path: str
    text: str
    mode: int = 0o644
    # Given the draft's path; raises to keep it from landing.
    check: Callable[[str], object] | None = None
    owner: tuple[int, int] = (0, 0)

    def wanted(self) -> str:
        return _description(self.mode, *self.owner, self.text)

    def write(self) -> None:
        make_directory(os.path.dirname(self.path))
        write_atomically(self.path, self.text.encode(errors="surrogateescape"), self.mode, self.owner, self.check)


class Link(NamedTuple):
    path: str
    target: str

    def wanted(self) -> str:
        return f"(link to {self.target})\n"

    def write(self) -> None:
        make_directory(os.path.dirname(self.path))
        remove(self.path)
        os.symlink(self.target, self.path)


class Directory(NamedTuple):
    path: str
    mode: int

    def wanted(self) -> str:
        return _description(self.mode, 0, 0, "")

    def write(self) -> None:
        make_directory(self.path)
        os.chown(self.path, 0, 0)
        os.chmod(self.path, self.mode)


def _description(mode: int, uid: int, gid: int, text: str) -> str:
    return f"(mode {mode:04o}, owner {uid}:{gid})\n{text}"


def present(path: str) -> str:
    """What is at `path`, in the form of `wanted`. Empty if nothing is."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return ""
    if stat.S_ISLNK(status.st_mode) and not os.path.isdir(path):
        return Link(path, os.readlink(path)).wanted()
    status, text = os.stat(path), ""
    if stat.S_ISREG(status.st_mode):
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            text = file.read()
    return _description(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, text)


def require_root(job: str) -> None:
    if os.geteuid() != 0:
        raise BenchleaseError("needs_root", f"{job} needs root", "Add become: true to the play.")
    os.umask(0o022)
    namespaces.join_first_mounts()


def make_directory(path: str) -> None:
    os.makedirs(path, 0o755, exist_ok=True)


def remove_if_empty(directory: str) -> None:
    if os.path.isdir(directory) and not os.listdir(directory):
        os.rmdir(directory)


def run(*argv: str) -> str:
    """Returns what it printed, on either stream."""
    done = subprocess.run(
        argv, env=locations.SYSTEM_ENVIRONMENT, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if done.returncode:
        raise BenchleaseError(
            "install_failed",
            f"{' '.join(argv)} failed: {(done.stderr + done.stdout).strip()}",
            "Fix what it reports, and run this again.",
        )
    return done.stdout + done.stderr
