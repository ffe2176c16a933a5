"""The advisory flock of each target. Between users who each have a ledger of their own, it is all that arbitrates."""

from __future__ import annotations

import fcntl
import os
import stat

from ..errors import BenchleaseError
from ..kernel import procfs
from .locations import LOCKS, OWN

FOR_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def try_lock(target: str, is_own: bool) -> int | None:
    lock = open_shared(target) if is_own else _open_as_root(target)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def open_shared(target: str) -> int:
    path = f"{LOCKS}/{target}.lock"
    mask = os.umask(0)
    try:
        os.makedirs(LOCKS, 0o1777, exist_ok=True)
        try:
            return os.open(path, FOR_READING | os.O_CREAT | os.O_EXCL, 0o644)
        except FileExistsError:  # With O_CREAT, another user's file here would be refused.
            return os.open(path, FOR_READING)
    except OSError as error:
        hint = f"Ask root for: install -d -m 1777 {LOCKS}"
        raise BenchleaseError("lock_unavailable", f"{path} can't be opened: {error.strerror}", hint) from None
    finally:
        os.umask(mask)


def _open_as_root(target: str) -> int:
    """Anyone can write to /run/lock, so whatever else has our directory's name is moved aside."""
    while True:
        try:
            os.mkdir(LOCKS, 0o755)
        except FileExistsError:
            pass
        directory = os.open(LOCKS, os.O_PATH | os.O_NOFOLLOW)
        try:
            status = os.fstat(directory)
            if stat.S_ISDIR(status.st_mode) and status.st_uid == 0 and not status.st_mode & 0o022:
                return os.open(f"{target}.lock", FOR_READING | os.O_CREAT, 0o644, dir_fd=directory)
        finally:
            os.close(directory)
        os.rename(LOCKS, f"{LOCKS}.{os.urandom(4).hex()}")


class Holder:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.uid: int | None = None
        self.own_lease: int | None = None  # If it is one of this user's keepers.
        try:
            self.uid = procfs.uids(pid)[0]
            *_, kind, verb, lease_id, _ = procfs.read(f"/proc/{pid}/cmdline").split(b"\0")
            if self.uid == os.getuid() and (kind, verb) == (OWN.encode(), b"keep"):
                self.own_lease = int(lease_id)
        except (OSError, ValueError):  # It has ended, is hidden from us, or is some other program.
            pass


def holders(targets: list[str]) -> dict[str, Holder]:
    rows = (line.split() for line in procfs.read("/proc/locks").decode().splitlines())
    pids = {row[5]: int(row[4]) for row in rows if row[1] == "FLOCK"}
    found = {}
    for target in targets:
        try:
            status = os.lstat(f"{LOCKS}/{target}.lock")
        except OSError:
            continue
        file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
        if file in pids:
            found[target] = Holder(pids[file])
    return found
