"""A FIFO for each client that waits. It carries news of the queue, and goes away when the wait is over."""

from __future__ import annotations

import os

from ..errors import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .faults import Faults
    from .ledger import Lease
    from .locations import Places
    from .queue import Obstacle

MAX_CHARACTERS = 1000  # So that a line is written whole, or not at all.


def path_of(places: Places, lease_id: int) -> str:
    return f"{places.queue}/{lease_id}"


def converge(places: Places, waiting: dict[Lease, Obstacle], faults: Faults) -> None:
    if waiting:
        os.makedirs(places.queue, 0o711, exist_ok=True)
    elif not os.path.isdir(places.queue):
        return
    for over in set(map(int, os.listdir(places.queue))) - {lease.id for lease in waiting}:
        faults.attempt(over, _ring, path_of(places, over), "", True)
    for lease, obstacle in waiting.items():
        faults.attempt(lease.id, _tell, path_of(places, lease.id), lease.uid, obstacle)
    if not os.listdir(places.queue):
        os.rmdir(places.queue)


def _tell(path: str, uid: int, obstacle: Obstacle) -> None:
    if not os.path.exists(path):
        os.mkfifo(path, 0o600)
    os.chown(path, uid, -1)
    _ring(path, f"{obstacle.key}\t{printable(obstacle.line)}"[:MAX_CHARACTERS], is_last=False)


def _ring(path: str, line: str, is_last: bool) -> None:
    # Opened first, so that a client either has it open for the last line, or finds it gone.
    with open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as bell:
        if is_last:
            os.unlink(path)
        bell.write(f"{line}\n".encode())
