"""This very process in a lease. The keeper moves it into the lease's cgroup, and out again."""

import os
import signal
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.client import environment, taking
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.errors import BenchleaseError
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.protocol import replies, requests

from . import connections

type Device = tuple[bool, int]  # Whether it is a block device, and its number.


@dataclass
class _Occupied:
    receipt: replies.Receipt
    earlier: dict[bytes, bytes | None]  # Each variable that it has changed, as it was.
    is_done: bool = False

    @property
    def id(self) -> int:
        return self.receipt["lease"]["id"] or 0


class _State:
    def __init__(self) -> None:
        # The outermost first. Each one's cgroup is inside that of the one before, so they end from the last.
        self.leases: list[_Occupied] = []
        self.moving = threading.RLock()
        self.asking = threading.Lock()  # The keeper has one place in the queue for each process.


_state = _State()
os.register_at_fork(after_in_child=_state.__init__)  # type: ignore[misc]


@contextmanager
def occupied(wish: requests.Run, seconds: int | None, tell: Callable[[str], object]) -> Iterator[replies.Receipt]:
    with _state.asking:
        entered = _take(wish, seconds, tell)
    try:
        with _raising_if_lost():
            yield entered.receipt
    finally:
        with _state.moving:
            entered.is_done = True
            while _state.leases and _state.leases[-1].is_done:
                _leave(_state.leases.pop())


def _take(wish: requests.Run, seconds: int | None, tell: Callable[[str], object]) -> _Occupied:
    turns = [0]

    def occupy(turn: replies.Turn) -> _Occupied:
        turns.append(turn["lease"])
        with _state.moving:
            receipt = keeper.ask(requests.Occupy(lease=turn["lease"]), tell=taking.waiting(tell))
            wanted = environment.for_command(receipt["env"], os.environb)
            changed = [name for name in {*wanted, *os.environb} if wanted.get(name) != os.environb.get(name)]
            _state.leases.append(_Occupied(receipt, {name: os.environb.get(name) for name in changed}))
            _set_variables({name: wanted.get(name) for name in changed})
            return _state.leases[-1]

    try:
        with connections.borrowed() as keeper:
            return taking.take(keeper, wish, seconds, tell, occupy)
    except BaseException as error:
        # A request lasts as long as its process, and this one goes on.
        if not isinstance(error, BenchleaseError) or error.code == "timeout" or turns[-1]:
            with suppress(BenchleaseError), connections.borrowed() as keeper:
                keeper.ask(requests.Leave(lease=turns[-1]))
        raise


def _set_variables(variables: dict[bytes, bytes | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value


def _leave(lease: _Occupied) -> None:
    _set_variables(lease.earlier)
    with connections.borrowed() as keeper:
        if open_devices := _open_devices():
            nodes = keeper.ask(requests.Nodes(lease=lease.id))
            _cut_off([descriptor for descriptor, device in open_devices.items() if list(device) in nodes])
        keeper.ask(requests.Leave(lease=lease.id))


def _open_devices() -> dict[int, Device]:
    """By descriptor, apart from the standard streams."""
    found = {}
    for descriptor in (number for number in map(int, os.listdir("/proc/self/fd")) if number > 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
                found[descriptor] = stat.S_ISBLK(status.st_mode), status.st_rdev
    return found


def _cut_off(descriptors: list[int]) -> None:
    """An open descriptor would outlast the lease, and keep the next holder out. Its number stays taken."""
    for descriptor in descriptors:
        useless = os.open("/", os.O_PATH)
        os.dup2(useless, descriptor, inheritable=False)
        os.close(useless)


@contextmanager
def _raising_if_lost() -> Iterator[None]:
    """When a lease is ended from outside, its processes get SIGTERM. Leaving within the grace saves this one."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _on_sigterm)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) == _on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _on_sigterm(number: int, _: object) -> None:
    endings = []
    with suppress(BenchleaseError), connections.borrowed() as keeper:
        endings = [keeper.ask(requests.Ending(lease=lease.id)) for lease in _state.leases]
    for ending in filter(None, endings):
        raise BenchleaseError("lease_lost", ending, "Others may use its targets now. Take a new lease.")
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
