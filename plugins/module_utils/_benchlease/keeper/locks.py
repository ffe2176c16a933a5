"""The advisory flock of each target. Between users who each have a ledger of their own, it is all that arbitrates."""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Collection, Iterable

from ..config.accounts import user_name
from ..config.locations import LOCKS
from ..errors import BenchleaseError
from ..kernel import procfs, systemd
from ..rules.bench import Lock

FOR_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
STORED_NAME = "flock"


class Locks:
    """Those that this keeper holds. Between an orderly stop and the next start, systemd holds them."""

    def __init__(self, is_own: bool) -> None:
        self._open = _open_shared if is_own else _open_as_root
        stored = (number for name, number in systemd.passed_descriptors() if name == STORED_NAME)
        self._held = {os.path.basename(os.readlink(f"/proc/self/fd/{n}")).rpartition(".lock")[0]: n for n in stored}
        systemd.notify(f"FDSTOREREMOVE=1\nFDNAME={STORED_NAME}")

    def leave_with_systemd(self) -> None:
        for descriptor in self._held.values():
            systemd.notify(f"FDSTORE=1\nFDNAME={STORED_NAME}", [descriptor])

    def has(self, targets: Iterable[str]) -> bool:
        return all(name in self._held for name in targets)

    def keep_only(self, targets: Collection[str]) -> None:
        for name in [name for name in self._held if name not in targets]:
            fcntl.flock(self._held[name], fcntl.LOCK_UN)  # systemd may not have closed its copy yet.
            os.close(self._held.pop(name))

    def try_to_take(self, targets: Iterable[str]) -> None:
        for name in (name for name in targets if name not in self._held):
            descriptor = self._open(name)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
            else:
                self._held[name] = descriptor

    def of_others(self, targets: Iterable[str]) -> dict[str, Lock]:
        rows = (line.split() for line in procfs.read("/proc/locks").decode().splitlines())
        pids = {row[5]: int(row[4]) for row in rows if row[1] == "FLOCK"}
        files = {name: _file_id(f"{LOCKS}/{name}.lock") for name in targets if name not in self._held}
        return {name: Lock(pids[file], _user_of(pids[file])) for name, file in files.items() if file in pids}


def _file_id(path: str) -> str:
    """As /proc/locks has it."""
    try:
        status = os.lstat(path)
    except OSError:
        return ""
    return f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"


def _user_of(pid: int) -> str:
    try:
        return user_name(procfs.uids(pid)[0])
    except OSError:  # It has ended, or is hidden from us.
        return "another user"


def _open_shared(target: str) -> int:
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
