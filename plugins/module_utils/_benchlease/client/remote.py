"""A connection to the agent on a bench. That passes each request on to its keeper."""

from __future__ import annotations

import os
import select
import time

from .. import quick_json
from ..errors import BenchleaseError
from ..kernel import spawn
from ..kernel.descriptors import memfd_create
from ..protocol import framing, lines
from . import hosts
from .connection import ANSWER_SECONDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, TypedDict, TypeVar

    from ..protocol.requests import Request

    Reply = TypeVar("Reply")

    class Order(TypedDict, total=False):
        """What `benchlease --enter` is to do on a bench."""

        lease: int
        host: str
        arguments: list[str]
        name: str  # For `Stop`.
        ends_with_client: bool
        is_quiet: bool
        directory: str  # To start in.
        relays: dict[str, int]  # By the socket that ssh forwards to, the lease's port.


LEAVING_SECONDS = 10
MAX_REPLY_BYTES = 256 << 20
SIGKILL = 9


class RemoteBench:
    """With a `control_path`, the connection is a master, and `ssh_command` opens further sessions on it."""

    def __init__(self, host: str, control_path: str | None = None) -> None:
        self.host, self._control_path = host, control_path
        self._unread = bytearray()
        self.may_hold = False  # A lease, or a place in the queue.
        self._errors = memfd_create("stderr")
        (stdin, self._requests), (self._replies, stdout) = os.pipe(), os.pipe()
        # A master without X11 would deny it to its other sessions.
        role = ["-oControlMaster=yes", "-oControlPersist=no", f"-S{control_path}"] if control_path else ["-x"]
        argv = hosts.ssh_command(
            host, ["-T", "-oClearAllForwardings=yes", *role], "benchlease", "--agent", str(lines.VERSION)
        )
        self._pid = spawn.start(argv, os.environ, (stdin, stdout, self._errors), setsid=True)
        os.close(stdin)
        os.close(stdout)

    def ssh_command(self, options: list[str], *words: str) -> list[str]:
        shared = ["-oControlMaster=no", f"-S{self._control_path}"] if self._control_path else []
        return hosts.ssh_command(self.host, [*shared, *options], *words)

    def entering(self, options: list[str], order: Order) -> list[str]:
        """The ssh that runs a command in a lease there. In a session of its own, its streams and status are its own."""
        return self.ssh_command(options, "benchlease", "--enter", quick_json.dumps(order).encode().hex())

    def fileno(self) -> int:
        return self._replies

    def send(self, request: Request[Reply]) -> None:
        try:
            with open(self._requests, "wb", closefd=False) as requests:
                requests.write(lines.request_line(request))
        except BrokenPipeError:  # The reply's absence will tell.
            pass

    def ask(self, request: Request[Reply], *, tell: Callable[[str], object] | None = None) -> Reply:
        ((_, reply),) = ask_all([self], request, lambda _, line: tell and tell(line))
        if isinstance(reply, BenchleaseError):
            raise reply
        return reply

    def silence(self) -> BenchleaseError:
        return self._unreachable(f"no answer within {ANSWER_SECONDS} s")

    def _unreachable(self, cause: str) -> BenchleaseError:
        hint = f"This must work without a question: ssh {self.host} benchlease status"
        return BenchleaseError("unreachable", f"{self.host}: {cause}", hint)

    def receive(self) -> list[bytearray]:
        """The answers that are whole now. Call it when there is something to read. Raises if the agent has ended."""
        data = os.read(self._replies, 1 << 16)
        self._unread += data
        if not data or len(self._unread) > MAX_REPLY_BYTES:
            raise self._why_it_ended()
        if b"\n" not in data:
            return []
        *whole, self._unread = self._unread.split(b"\n")
        return [line[len(framing.MARK) :] for line in whole if line.startswith(framing.MARK)]

    def read(self, line: bytearray) -> Any:
        try:
            return lines.read_answer(line)
        except BenchleaseError as error:
            raise BenchleaseError(error.code, f"{self.host}: {error.msg}", error.hint) from None

    def hang_up(self) -> None:
        """Its agent then gives up what it holds."""
        os.close(self._requests)

    def end(self) -> None:
        os.kill(self._pid, SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._replies)
        os.close(self._errors)
        if self._control_path and os.path.exists(self._control_path):
            os.unlink(self._control_path)

    def _why_it_ended(self) -> BenchleaseError:
        size = os.fstat(self._errors).st_size
        said = os.pread(self._errors, 4096, max(0, size - 4096)).decode(errors="replace").strip().splitlines()
        if any("--agent" in line or ("benchlease" in line and "not found" in line) for line in said):
            message = f"{self.host}: it has no benchlease command of this release"
            return BenchleaseError("not_installed", message, "Run the playbook benchlease.confine.site on it.")
        return self._unreachable(said[-1].removeprefix("ssh: ") if said else "the connection was closed")


def for_commands(names: list[str]) -> list[RemoteBench]:
    """Connections that a command and its files can share."""
    return list(map(RemoteBench, names, hosts.control_paths(names)))


def replies(
    benches: Iterable[RemoteBench], deadline: float | None, tell: Callable[[RemoteBench, str], object] | None = None
) -> Iterator[tuple[RemoteBench, Any]]:
    """Yield each bench's reply or error as it comes. `tell` hears what each waits for.

    This goes on until the deadline, or with none until all have been silent for ANSWER_SECONDS.
    """
    awaited, poll = {bench.fileno(): bench for bench in benches}, select.poll()
    for descriptor in awaited:
        poll.register(descriptor, select.POLLIN)
    patience = time.monotonic() + ANSWER_SECONDS
    while awaited and (seconds := (deadline or patience) - time.monotonic()) > 0:
        for descriptor, _ in poll.poll(min(seconds, 3600) * 1000):
            bench = awaited[descriptor]
            for is_waiting, answer in _received(bench):
                if is_waiting:
                    patience = time.monotonic() + ANSWER_SECONDS
                    if tell:
                        tell(bench, answer)
                else:
                    del awaited[descriptor]
                    poll.unregister(descriptor)
                    yield bench, answer
                    break


def _received(bench: RemoteBench) -> list[tuple[bool, Any]]:
    """Each answer that has come, after whether it is a waiting line."""
    try:
        return [(framing.is_waiting(line), bench.read(line)) for line in bench.receive()]
    except BenchleaseError as error:
        return [(False, error)]


def ask_all(
    benches: list[RemoteBench], request: Request[Reply], tell: Callable[[RemoteBench, str], object] | None = None
) -> Iterator[tuple[RemoteBench, Reply | BenchleaseError]]:
    """One answer from each, the fastest first."""
    silent = dict.fromkeys(benches)
    for bench in benches:
        bench.send(request)
    for bench, reply in replies(benches, None, tell):
        del silent[bench]
        yield bench, reply
    yield from ((bench, bench.silence()) for bench in silent)


def ask_each(names: list[str], request: Request[Reply]) -> dict[str, Reply | BenchleaseError]:
    """By host and in their order, on connections that last only for this."""
    benches = list(map(RemoteBench, names))
    try:
        answers = dict(ask_all(benches, request))
    finally:
        close(benches)
    return {bench.host: answers[bench] for bench in benches}


def close(benches: list[RemoteBench]) -> None:
    """Returns once they have given up their places in the queue, and the lease of a `run`."""
    for bench in benches:
        bench.hang_up()
    deadline, leaving = time.monotonic() + LEAVING_SECONDS, [bench for bench in benches if bench.may_hold]
    while leaving and time.monotonic() < deadline:
        readable = select.select(leaving, [], [], max(0, deadline - time.monotonic()))[0]
        leaving = [bench for bench in leaving if bench not in readable or os.read(bench.fileno(), 1 << 16)]
    for bench in benches:
        bench.end()
