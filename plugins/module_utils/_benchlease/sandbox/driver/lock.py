"""One task at a time on a sandbox's name, from whichever host or user it comes.

The lock is a volume on the daemon. Asked for a volume that exists, a daemon answers with the labels of the first.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...errors import BenchleaseError
from ...kernel import procfs
from .api import Client, NotFoundError, RefusedError, UnavailableError

HOLDER_LABEL = "benchlease.confine.holder"
FOREIGN_SECONDS = 600  # Whether a task on another host still runs can't be seen from here.
PAUSE_SECONDS = 0.1


def of_sandbox(name: str) -> str:
    return f"the sandbox {name}"


def _this_process() -> list[str]:
    """Its host, boot, pid namespace and identity."""
    return [os.uname().nodename, procfs.boot_id(), os.readlink("/proc/self/ns/pid"), str(procfs.identity(os.getpid()))]


def _is_abandoned(holder: str) -> bool:
    *theirs, process, since = holder.rsplit(" ", 4)
    ours = _this_process()[:3]
    if theirs == ours:
        return not procfs.is_alive(process)
    return (theirs[0] == ours[0] and theirs[1] != ours[1]) or time.time() > float(since) + FOREIGN_SECONDS


@contextmanager
def held(client: Client, key: str, deadline: float) -> Iterator[None]:
    """`key` says what is locked, in words. The `deadline` is by `time.monotonic`."""
    volume = f"benchlease-lock-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    ours = " ".join([*_this_process(), str(time.time())])
    while (holder := _claim(client, volume, ours)) != ours:
        if holder and _is_abandoned(holder):
            # Under a lock of its own, or the second of two tasks that see this would remove the first one's lock.
            with held(client, holder, deadline), suppress(NotFoundError):
                if client.call("GET", f"/volumes/{volume}")["Labels"][HOLDER_LABEL] == holder:
                    client.remove_volume(volume)
        elif time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)
        else:
            message = f"another task, on {holder.partition(' ')[0] or 'some host'}, is still at work on {key}"
            raise BenchleaseError("busy", message, f"Try again. If that task is gone: docker volume rm {volume}")
    try:
        yield
    finally:
        with suppress(UnavailableError):  # The next task will find it abandoned.
            client.remove_volume(volume)


def _claim(client: Client, volume: str, ours: str) -> str:
    """Returns who has it. Empty if it is changing hands just now."""
    try:
        labels = client.create_volume(volume, {HOLDER_LABEL: ours})
    except RefusedError as error:
        if "no space left" in (said := str(error)):  # Removing a sandbox may be the way to make some.
            return ours
        if not any(words in said.lower() for words in ("already exists", "no such volume", "not found")):
            raise
        return ""
    return str(labels.get(HOLDER_LABEL, ""))
