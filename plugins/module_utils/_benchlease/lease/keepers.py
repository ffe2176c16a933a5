"""Give each lease a keeper, and tell it what to wait for.

A keeper's order is a file of three lines: a deadline, what to watch, and targets. It watches pairs of a runner and its
command; a cgroup's directory or ADDRESSES may stand for both. Beside the order is a FIFO, its bell, which wakes the
keeper and, by having a reader, shows that it lives.
"""

from __future__ import annotations

import errno
import os

from ..errors import BenchleaseError
from ..kernel import procfs, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .faults import Faults
    from .locations import Places

    Order = tuple[float | None, list[str], list[str]]

ADDRESSES = "addresses"  # Reconcile whenever the bench's own change.


class Keepers:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._directory = places.keepers

    def bell_path(self, lease_id: int) -> str:
        return f"{self._directory}/{lease_id}.bell"

    def read_order(self, lease_id: int) -> Order | None:
        try:
            deadline, processes, targets = procfs.read(f"{self._directory}/{lease_id}.order").decode().split("\n")
        except FileNotFoundError:
            return None
        return float(deadline) if deadline else None, processes.split(), targets.split()

    def _write_order(self, lease_id: int, order: Order) -> None:
        deadline, processes, targets = order
        draft = f"{self._directory}/{lease_id}.draft"
        with open(draft, "w", encoding="utf-8") as file:
            file.write("\n".join(["" if deadline is None else repr(deadline), " ".join(processes), " ".join(targets)]))
        os.rename(draft, f"{self._directory}/{lease_id}.order")

    def prepare(self) -> None:
        os.makedirs(self._directory, 0o700, exist_ok=True)

    def converge(self, orders: dict[int, Order], faults: Faults, keep_directory: bool) -> None:
        if not os.path.isdir(self._directory):
            return
        # Backwards, so that an order is gone before its bell rings.
        for name in sorted(os.listdir(self._directory), reverse=True):
            lease_id = int(name.partition(".")[0])
            if lease_id not in orders:
                self._ring(lease_id)
                os.unlink(f"{self._directory}/{name}")
        if not keep_directory:
            os.rmdir(self._directory)

        for lease_id, order in orders.items():
            faults.attempt(lease_id, self._give_order, lease_id, order)

    def _give_order(self, lease_id: int, order: Order) -> None:
        previous = self.read_order(lease_id)
        if not os.path.exists(self.bell_path(lease_id)):
            os.mkfifo(self.bell_path(lease_id), 0o600)
        if order != previous:
            self._write_order(lease_id, order)
        if not self._ring(lease_id, quietly=order == previous):
            self._start(lease_id, is_first=previous is None)

    def _ring(self, lease_id: int, quietly: bool = False) -> bool:
        """Whether a keeper listens."""
        try:
            with open(os.open(self.bell_path(lease_id), os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as bell:
                bell.write(b"" if quietly else b".")
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT, errno.EPIPE):
                raise
            return False
        return True

    def _start(self, lease_id: int, is_first: bool) -> None:
        keeper = [*self._places.helper, "keep", str(lease_id)]
        if self._places.is_own:
            spawn.Process(keeper, self._places.environment)
            return
        # A service, because a fork of the helper would die with its caller's CI job or udev worker.
        command = ["/usr/bin/systemd-run", "--quiet", "--no-block", "--collect", "--property=Restart=on-failure"]
        command.append(f"--description=Keeper of benchlease lease {lease_id}")
        for suffix in ("", f"-{os.getpid()}"):  # After a new ledger, an old keeper may still have the name.
            unit = f"--unit=benchlease-keeper-{lease_id}{suffix}"
            status, _, errors = spawn.Process([*command, unit, *keeper], self._places.environment).communicate()
            # A later start fails, harmlessly, while the keeper is still starting.
            if not (status and is_first):
                return
        hint = "Leases need systemd as PID 1."
        raise BenchleaseError("keeper_failed", f"systemd-run can't start the lease's keeper: {errors}", hint)
