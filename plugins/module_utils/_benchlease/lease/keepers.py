"""Give each lease a keeper, and tell it what to wait for.

A keeper's order is a file of three lines: a deadline, processes, and targets. Beside it is a FIFO, its bell, which
wakes the keeper and, by having a reader, shows that it lives.
"""

from __future__ import annotations

import errno
import os

from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from . import locations

TYPE_CHECKING = False
if TYPE_CHECKING:
    Order = tuple[float | None, list[str], list[str]]


def bell_path(lease_id: int) -> str:
    return f"{locations.KEEPERS}/{lease_id}.bell"


def _order_path(lease_id: int) -> str:
    return f"{locations.KEEPERS}/{lease_id}.order"


def read_order(lease_id: int) -> Order | None:
    try:
        deadline, processes, targets = procfs.read(_order_path(lease_id)).decode().split("\n")
    except FileNotFoundError:
        return None
    return float(deadline) if deadline else None, processes.split(), targets.split()


def _write_order(lease_id: int, order: Order) -> None:
    deadline, processes, targets = order
    draft = f"{locations.KEEPERS}/{lease_id}.draft"
    with open(draft, "w", encoding="utf-8") as file:
        file.write("\n".join(["" if deadline is None else repr(deadline), " ".join(processes), " ".join(targets)]))
    os.rename(draft, _order_path(lease_id))


def prepare() -> None:
    os.makedirs(locations.KEEPERS, 0o700, exist_ok=True)


def converge(orders: dict[int, Order]) -> None:
    if not os.path.isdir(locations.KEEPERS):
        return
    # Backwards, so that an order is gone before its bell rings.
    for name in sorted(os.listdir(locations.KEEPERS), reverse=True):
        lease_id = int(name.partition(".")[0])
        if lease_id not in orders:
            _ring(lease_id)
            os.unlink(f"{locations.KEEPERS}/{name}")
    if not orders:
        os.rmdir(locations.KEEPERS)

    for lease_id, order in orders.items():
        previous = read_order(lease_id)
        if not os.path.exists(bell_path(lease_id)):
            os.mkfifo(bell_path(lease_id), 0o600)
        if order != previous:
            _write_order(lease_id, order)
        if not _ring(lease_id, quietly=order == previous):
            _start(lease_id, is_first=previous is None)


def _ring(lease_id: int, quietly: bool = False) -> bool:
    """Whether a keeper listens."""
    try:
        with open(os.open(bell_path(lease_id), os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as bell:
            bell.write(b"" if quietly else b".")
    except OSError as error:
        if error.errno not in (errno.ENXIO, errno.ENOENT, errno.EPIPE):
            raise
        return False
    return True


def _start(lease_id: int, is_first: bool) -> None:
    # A service, because a fork of the helper would die with its caller's CI job or udev worker.
    command = [
        *("/usr/bin/systemd-run", "--quiet", "--no-block", "--collect", "--property=Restart=on-failure"),
        *(f"--unit=benchlease-keeper-{lease_id}", f"--description=Keeper of benchlease lease {lease_id}"),
        *(locations.HELPER, "keep", str(lease_id)),
    ]
    status, _, errors = spawn.Process(command, locations.SYSTEM_ENVIRONMENT).communicate()
    # A later attempt fails, harmlessly, while the keeper is still starting.
    if status and is_first:
        raise BenchleaseError(
            "keeper_failed", f"systemd-run can't start the lease's keeper: {errors}", "Leases need systemd as PID 1."
        )
