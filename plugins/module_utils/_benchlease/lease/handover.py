"""The last steps of taking a lease: look for whoever got in first, and move the holder's command in."""

from __future__ import annotations

import os
import threading

from ..errors import BenchleaseError
from ..kernel import cgroup, procfs
from .caller import user_name
from .ledger import Run
from .reconcile import boot_id
from .targets import node_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Lease
    from .targets import Hardware


class Entry:
    """Moves a command into a new cgroup while the block runs, since the kernel takes some 10 ms over a move."""

    def __init__(self, lease: Lease, command: str) -> None:
        self._pid = procfs.pid_of(command)
        # Below the caller's own cgroup, so that its limits and its session's clean-up still apply.
        self._origin = cgroup.directory_of(self._pid)
        directory = f"{self._origin}/benchlease-{lease.id}-{os.urandom(4).hex()}"
        os.mkdir(directory, 0o755)
        runner = procfs.identity(procfs.parent(self._pid)) or command
        self.run = Run(os.stat(directory).st_ino, directory, boot_id(), runner, command)
        self._error: OSError | None = None
        self._mover = threading.Thread(target=self._move, args=(directory,))

    def _move(self, directory: str) -> None:
        try:
            if procfs.is_alive(self.run.command):  # Or else its pid may be someone else's by now.
                cgroup.move(self._pid, directory)
        except OSError as error:
            self._error = error

    def __enter__(self) -> Run:
        self._mover.start()
        return self.run

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self._mover.join()
        if error:  # Out again, or it would be killed before it can tell the user.
            self._move(self._origin)
        elif self._error:
            raise self._error


def refuse_if_open(lease: Lease, hardware: Hardware, run: Run | None) -> None:
    """The run's own processes don't count: the shell may have redirected them to the device."""
    nodes = {node for name in lease.targets for node in hardware.nodes(name)}
    own_pids = {procfs.pid_of(run.runner), procfs.pid_of(run.command)} if run else set()
    openers = set()
    for pid, path, status in procfs.open_devices() if nodes else ():
        if node_of(status) in nodes and pid not in own_pids:
            try:
                openers.add(f"{procfs.command_name(pid)} (pid {pid}, {user_name(procfs.uids(pid)[0])}) has {path}")
            except OSError:  # It has just ended.
                continue
    if openers:
        raise BenchleaseError(
            "device_in_use",
            f"{', '.join(lease.targets)} can't be leased: {', '.join(sorted(openers))} open",
            "The guard stops only new opens. End that process, then try again.",
        )
