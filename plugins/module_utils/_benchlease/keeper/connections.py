"""The keeper's socket, and its connections to clients. A client that misbehaves uses up only its own user's share.

Only the ledger's owner can connect to the socket. Each connection to it carries one message, with NUL between words:

    join UID                  with a socket that leads to a client of that user
    reconcile NODE LINKS      from udev or systemd; answered when the guard is up to date
    hide UID PID LEASE        answered with the cables that the lease's command shouldn't see
"""

from __future__ import annotations

import asyncio
import os
import socket
import struct
import time
from collections import defaultdict
from contextlib import suppress

from ..errors import BenchleaseError, printable
from ..hardware.scan import make_links_early
from ..kernel import procfs
from ..protocol import limits, lines, requests
from ..rules import permissions
from . import handlers, handover
from .calls import Call, look_up_user
from .reconcile import Keeper
from .strangers import Lookout
from .threads import in_thread, start_task
from .waiters import Waiters

MESSAGE_SECONDS = 10
THREADS_FOR_A_USER = 8
FRESH_SECONDS = 0.2  # One scan serves the requests that a command makes in a row.
OF_A_RUNNER = (requests.Watch, requests.Finish, requests.Leave, requests.Ending)  # These need no scan.
MAX_WAITING_CHARACTERS = 1000  # So that the line is sent whole, or not at all.


class _Share:
    """What one user has of the keeper."""

    def __init__(self) -> None:
        self.connections = 0
        self.unread_bytes = 0
        self.turn = asyncio.Lock()  # A user's requests start one by one, so a flood waits behind itself.
        self.threads = asyncio.Semaphore(THREADS_FOR_A_USER)


class Server:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._waiters = keeper, Waiters(keeper)
        Lookout(keeper)
        self._shares: defaultdict[int, _Share] = defaultdict(_Share)
        self._loop = asyncio.get_running_loop()

    def is_idle(self) -> bool:
        return not (self._keeper.bench.leases or any(share.connections for share in self._shares.values()))

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                start_task(self._hear((await self._loop.sock_accept(listener))[0]))
            except OSError:  # The bench is out of descriptors or memory.
                await asyncio.sleep(0.1)

    async def _hear(self, link: socket.socket) -> None:
        passed: list[int] = []
        with link, suppress(OSError):
            readable = asyncio.Event()
            self._loop.add_reader(link, readable.set)
            timer = self._loop.call_later(MESSAGE_SECONDS, readable.set)  # A user can freeze the helper.
            await readable.wait()
            timer.cancel()
            self._loop.remove_reader(link)
            message, passed, _, _ = socket.recv_fds(link, 1 << 16, 1)
            verb, *words = os.fsdecode(message).split("\0")
            if verb in ("reconcile", "hide"):
                link.send(os.fsencode(await self._answer_helper(verb, words)))
        if passed:
            with socket.socket(fileno=passed[0]) as client, suppress(OSError):
                await self._serve_client(client, int(words[0]))

    async def _answer_helper(self, verb: str, words: list[str]) -> str:
        keeper = self._keeper
        try:
            if verb == "hide":
                return "\0".join(["ok", *handover.cables_to_hide(keeper.bench, *map(int, words))])
            make_links_early(keeper.bench.config, words[0], words[1].split())
            await keeper.rescan(is_patient=True)
            permissions.require_guard(keeper.bench)
        except Exception as error:
            return str(error) if verb == "hide" else BenchleaseError.of(error).as_lines().strip()
        return "ok"

    async def _serve_client(self, client: socket.socket, uid: int) -> None:
        client.setblocking(False)
        share, pid = (
            self._shares[uid],
            struct.unpack("iII", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0],
        )
        process = procfs.identity(pid)
        if not process or set(procfs.uids(pid)) != {uid}:
            error = BenchleaseError("not_allowed", f"process {pid} isn't wholly yours", "Run the command as one user.")
            client.send(lines.error_line(error))
        elif share.connections >= limits.MAX_CONNECTIONS:
            message = f"you have {share.connections} connections to the keeper"
            client.send(lines.error_line(BenchleaseError("queue_full", message, "Let some commands end first.")))
        else:
            share.connections += 1
            try:
                await _Connection(self._keeper, self._waiters, client, share, uid, process).serve()
            finally:
                share.connections -= 1


class _Connection:
    """Answers one request at a time, and reads no more until the client has taken the reply."""

    def __init__(
        self, keeper: Keeper, waiters: Waiters, client: socket.socket, share: _Share, uid: int, process: str
    ) -> None:
        self._keeper, self._waiters, self._client, self._share = keeper, waiters, client, share
        self._uid, self._process = uid, process
        self._scanned_at = float("-inf")

    async def serve(self) -> None:
        loop, unread = asyncio.get_running_loop(), bytearray()
        while True:
            searched = 0
            while (end := unread.find(b"\n", searched)) < 0:
                if (searched := len(unread)) >= limits.MAX_REQUEST_BYTES:
                    await self._send(lines.error_line(requests.invalid(f"the request is longer than {searched} bytes")))
                    return
                if not (more := await loop.sock_recv(self._client, limits.MAX_REQUEST_BYTES - searched)):
                    return
                unread += more
                await asyncio.sleep(0)  # Or a fast sender would never let go of the loop.
            line, unread = bytes(unread[:end]), unread[end + 1 :]
            try:
                answer = lines.reply_line(await self._reply_to(line))
            except Exception as error:
                answer = lines.error_line(error)
            await self._send(answer)

    async def _send(self, answer: bytes) -> None:
        if self._share.unread_bytes > limits.MAX_UNREAD_BYTES and len(answer) > MAX_WAITING_CHARACTERS:
            message = f"your other commands have left {limits.MAX_UNREAD_BYTES >> 20} MiB of replies unread"
            answer = lines.error_line(BenchleaseError("busy", message, "End those commands."))
        self._share.unread_bytes += len(answer)
        try:
            await asyncio.get_running_loop().sock_sendall(self._client, answer)
        finally:
            self._share.unread_bytes -= len(answer)

    def _tell(self, obstacle: str) -> None:
        with suppress(OSError):  # A client that doesn't read misses the news.
            self._client.send(lines.waiting_line(printable(obstacle)[:MAX_WAITING_CHARACTERS]))

    async def _reply_to(self, line: bytes) -> object:
        keeper, arrived = self._keeper, time.time()
        async with self._share.turn:
            await asyncio.sleep(0)  # The other users' turn.
            request, seconds_ago = lines.read_request(line, handlers.BY_VERB)
            if time.monotonic() - self._scanned_at > FRESH_SECONDS and not isinstance(request, OF_A_RUNNER):
                await keeper.rescan()
                self._scanned_at = time.monotonic()
            caller = await in_thread(look_up_user, keeper, self._uid, self._process)
        permissions.require_user(keeper.bench, caller)
        first_sent = arrived - seconds_ago if seconds_ago else None
        call = Call(keeper, self._waiters, caller, first_sent, self._share.threads, self._tell)
        return await handlers.HANDLERS[type(request)](call, request)
