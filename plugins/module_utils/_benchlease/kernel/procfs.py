"""Processes and mounts, as /proc shows them."""

from __future__ import annotations

import os
import time

from ..errors import printable
from .descriptors import pidfd_open, pidfd_send_signal

CPUCLOCK_SCHED = 2
SIGKILL = 9  # Importing `signal` would slow each command.
ZOMBIE_STATES = (b"Z", b"X")


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _stat(pid: int) -> list[bytes]:
    # The command name may hold spaces and brackets; the fields after it don't.
    return read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


def parent(pid: int) -> int:
    return int(_stat(pid)[1])


def handles(pid: int, signal: int) -> bool:
    """Whether it ignores or catches one of the first 31 signals."""
    ignored, caught = map(int, _stat(pid)[30:32])
    return bool((ignored | caught) >> signal - 1 & 1)


def own_arguments() -> tuple[int, int]:
    """The address and the size of what /proc shows as this process's command line."""
    start, end = map(int, _stat(os.getpid())[45:47])
    return start, end - start


def identity(pid: int) -> str | None:
    """Text that names this process and no later one with its pid, in this boot; None once it has ended."""
    try:
        fields = _stat(pid)
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, start_time = fields[0], int(fields[17]), int(fields[19])
    # A process whose first thread has exited shows as a zombie while the others run.
    return None if state in ZOMBIE_STATES and threads <= 1 else f"{pid}@{start_time}"


def pid_of(process: str) -> int:
    return int(process.partition("@")[0])


def is_alive(process: str) -> bool:
    return identity(pid_of(process)) == process


def kill(process: str, number: int = SIGKILL) -> None:
    """Never to a later process with its pid."""
    try:
        handle = pidfd_open(pid_of(process))
        try:
            if is_alive(process):
                pidfd_send_signal(handle, number)
        finally:
            os.close(handle)
    except ProcessLookupError:
        pass


def boot_id() -> str:
    return read("/proc/sys/kernel/random/boot_id").decode().strip()


def credentials(pid: int) -> tuple[list[int], list[int], list[int]]:
    """Its uids, gids and groups, all at one moment. The ids are the real, effective, saved and file system's."""
    status = read(f"/proc/{pid}/status")
    lines = (status.partition(field)[2].partition(b"\n")[0] for field in (b"\nUid:", b"\nGid:", b"\nGroups:"))
    user_ids, group_ids, groups = ([int(number) for number in line.split()] for line in lines)
    return user_ids, group_ids, groups


def uids(pid: int) -> list[int]:
    return credentials(pid)[0]


def command_name(pid: int) -> str:
    return printable(os.fsdecode(read(f"/proc/{pid}/comm")[:-1]))


def cgroup_of(pid: int) -> str:
    """The path in the cgroup v2 hierarchy."""
    return os.fsdecode((b"\n" + read(f"/proc/{pid}/cgroup")).rpartition(b"\n0::")[2][:-1])


def initial_environment() -> dict[bytes, bytes]:
    """This process's environment before Python added a locale to it."""
    entries = (entry.partition(b"=") for entry in read("/proc/self/environ").split(b"\0"))
    return {name: value for name, _, value in entries if name}


def mounts() -> list[tuple[int, str, bytes, bytes]]:
    """Of each mount: its id, its mount point, its device as MAJOR:MINOR, and the rest of its line, with its options."""
    table = []
    for line in read("/proc/self/mountinfo").split(b"\n")[:-1]:
        fields = line.split(b" ", 5)
        mount_point, *escaped = fields[4].split(b"\\")
        for part in escaped:
            mount_point += bytes([int(part[:3], 8)]) + part[3:]
        table.append((int(fields[0]), os.fsdecode(mount_point), fields[2], fields[5]))
    return table


def mount_id(fd: int) -> int:
    return int(read(f"/proc/self/fdinfo/{fd}").partition(b"mnt_id:")[2].split()[0])


def other_pids() -> list[int]:
    own = os.getpid()
    return [pid for name in os.listdir("/proc") if name.isdigit() and (pid := int(name)) != own]


def cpu_time(pid: int) -> int:
    """Of all its threads, in nanoseconds."""
    return time.clock_gettime_ns(~pid << 3 | CPUCLOCK_SCHED)
