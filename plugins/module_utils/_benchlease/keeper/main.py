"""Starting and stopping a keeper: benchlease.service, or without root a user's own."""

from __future__ import annotations

import asyncio
import fcntl
import os
import resource
import signal
import socket
from contextlib import suppress

from ..config import locations
from ..config.locations import Places
from ..errors import BenchleaseError
from ..guard import cgroups
from ..kernel import files, systemd
from .connections import Server
from .jobs import RETRY_SECONDS
from .reconcile import Keeper
from .threads import in_thread, start_task

IDLE_SECONDS = 2
SWEEP_SECONDS = 5


def main() -> int:
    """The bench's keeper. systemd passes it the socket, and holds that while no keeper runs."""
    os.umask(0o022)
    listeners = [number for name, number in systemd.passed_descriptors() if name.endswith(".socket")]
    if not listeners:
        return BenchleaseError("usage", "systemd starts the keeper", "Run: systemctl start benchlease").report()
    _own_ledger(locations.SYSTEM, fcntl.LOCK_EX)
    asyncio.run(_serve_bench(socket.socket(fileno=listeners[0])))
    return 0


def main_without_root() -> int:
    """A user's own keeper, which the first command starts. It exits when it has nothing to do."""
    os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[0])  # What its user's shell had open.
    if os.fork():  # So that it is no child of the command's.
        return 0
    places = locations.own()
    with suppress(BlockingIOError):  # Another is running, or about to exit. In that case the command starts one more.
        _own_ledger(places, fcntl.LOCK_EX | fcntl.LOCK_NB)
        files.remove(places.socket)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        os.umask(0o077)
        listener.bind(os.path.basename(places.socket))  # Its whole path may be too long for an address.
        listener.listen(socket.SOMAXCONN)
        asyncio.run(_serve_user(places, listener))
    return 0


def _own_ledger(places: Places, how: int) -> None:
    """Become the ledger's only keeper, with descriptors enough for all its clients."""
    os.chdir(places.state)
    fcntl.flock(os.open(".", os.O_RDONLY), how)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _serve_bench(listener: socket.socket) -> None:
    keeper = Keeper(locations.SYSTEM)

    def stop() -> None:
        """All that matters is committed, and the clients reconnect."""
        keeper.locks.leave_with_systemd()
        os._exit(0)

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop)
    try:
        await keeper.rescan(is_patient=True)
        keeper.abandoned = cgroups.find_abandoned(keeper.bench)
        start_task(_remove_abandoned(keeper))
    except BenchleaseError as error:  # Each request will say so too, until someone has mended it.
        error.report()
    start_task(_remove_stray_slices(keeper))
    systemd.notify("READY=1")
    await Server(keeper).serve(listener)


async def _remove_abandoned(keeper: Keeper) -> None:
    """Each empties when its client asks again, or ends."""
    while keeper.abandoned:
        keeper.abandoned = {directory for directory in keeper.abandoned if not cgroups.remove_if_empty(directory)}
        await asyncio.sleep(RETRY_SECONDS)


async def _remove_stray_slices(keeper: Keeper) -> None:
    await asyncio.sleep(SWEEP_SECONDS)
    with suppress(BenchleaseError):  # Without cgroup v2 there are none.
        # The last keeper may have been killed after it removed a directory, and before it told systemd.
        inherited = await in_thread(cgroups.slices_that_systemd_has)
        while True:
            with suppress(OSError):
                for directory in cgroups.stray_slices(keeper.bench, inherited) if keeper.ledger.is_readable else ():
                    await in_thread(cgroups.remove_slice, directory, RETRY_SECONDS)
                    inherited.discard(directory)
            await asyncio.sleep(SWEEP_SECONDS)


async def _serve_user(places: Places, listener: socket.socket) -> None:
    server = Server(Keeper(places))
    start_task(server.serve(listener))
    await asyncio.sleep(IDLE_SECONDS)
    while not server.is_idle():
        await asyncio.sleep(IDLE_SECONDS)
    files.remove(places.socket)
    os._exit(0)
