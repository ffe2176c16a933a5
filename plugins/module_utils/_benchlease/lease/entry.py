"""Moving a holder's command into its lease."""

from __future__ import annotations

import errno
import os

from ..errors import BenchleaseError
from ..kernel import cgroup, procfs
from .ledger import Run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Lease
    from .locations import Places
    from .state import BenchState

NOTE = "entering-"  # Starts the name of a link to a cgroup that isn't in the ledger yet.


def remove_abandoned(places: Places, leases: list[Lease]) -> None:
    """The cgroups of helpers that were killed before they could commit."""
    known = {run.cgroup for lease in leases for run in lease.runs}
    for note in (f"{places.state}/{name}" for name in os.listdir(places.state) if name.startswith(NOTE)):
        try:
            if (directory := os.readlink(note)) not in known:
                os.rmdir(directory)
        except OSError as error:
            if error.errno == errno.EBUSY:  # Its command is about to tell its user, and end.
                continue
        os.unlink(note)


class Entry:
    """Moves a command into a new cgroup while the block runs, since the kernel takes some 10 ms over a move."""

    def __init__(self, state: BenchState, lease: Lease, command: str, places: Places) -> None:
        import threading

        self._pid = procfs.pid_of(command)
        name = f"benchlease-{lease.id}-{os.urandom(4).hex()}"
        runner = procfs.identity(procfs.parent(self._pid)) or command
        self.run = Run(0, name, procfs.boot_id(), runner, command)
        if not places.is_own and cgroup.find_mount_point():
            self._make_cgroup(state, name, places)
        self._error: OSError | None = None
        self._mover = threading.Thread(target=self._move, args=(self.run.cgroup,))

    def _make_cgroup(self, state: BenchState, name: str, places: Places) -> None:
        # Below the caller's own cgroup, so that its limits and its session's clean-up still apply.
        origin = cgroup.usable_directory_of(self._pid)
        if not origin.isascii():  # The next helper's locale might read it otherwise.
            message = f"the name of your cgroup isn't ASCII: {origin!a}"
            raise BenchleaseError("invalid_request", message, "Run this from another cgroup.")
        if any(run.cgroup == origin for lease in state.leases for run in lease.runs):
            cgroup.allow_children(origin, True)
        self.run.cgroup = f"{origin}/{name}"
        os.symlink(self.run.cgroup, f"{places.state}/{NOTE}{name}")
        os.mkdir(self.run.cgroup, 0o755)
        self.run.cgroup_id = os.stat(self.run.cgroup).st_ino
        if state.mode.variant == "basic":  # It would take a process in a cgroup further down for a stranger.
            cgroup.allow_children(self.run.cgroup, False)

    def _move(self, directory: str) -> None:
        try:
            if self.run.cgroup_id and procfs.is_alive(self.run.command):  # Or its pid may be someone else's by now.
                cgroup.move(self._pid, directory)
        except OSError as error:
            self._error = error

    def __enter__(self) -> Run:
        self._mover.start()
        return self.run

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self._mover.join()
        if error:  # Out again, or it would be killed before it can tell the user.
            self._move(os.path.dirname(self.run.cgroup))
        elif self._error:
            raise self._error
