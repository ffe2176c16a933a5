"""A command in a lease on another bench, with the files and the ports that go with it."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # Its wrapper imports enum.
import os

from ..client import hosts, runner
from ..config.locations import WORK
from ..errors import BenchleaseError
from ..kernel import spawn
from ..protocol import requests
from . import output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from ..client.remote import Order, RemoteBench


def ports_in(given: list[str]) -> dict[int, int]:
    """By the port here, the one on the bench. Each text has one or more of PORT and HERE:THERE."""
    ports = {}
    for text in (part.strip() for entry in given for part in entry.split(",")):
        numbers = [
            int(part) if part.isascii() and part.isdigit() and len(part) < 6 else 0 for part in text.split(":", 1)
        ]
        if not all(0 < number < 1 << 16 for number in numbers):
            raise BenchleaseError("usage", f"--forward: {text!r} isn't a port", "Write it as 3333, or as 13333:3333.")
        ports[numbers[0]] = numbers[-1]
    return ports


def _require_free(port: int, theirs: int) -> None:
    import socket

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        hint = f"Choose another for this end, as in: --forward {10000 + theirs % 50000}:{theirs}"
        raise BenchleaseError(
            "usage", f"--forward: port {port} of this machine: {os.strerror(error.errno or 0)}", hint
        ) from None


class RemoteRun:
    def __init__(self, options: Namespace) -> None:
        self._options, self._ports = options, ports_in(options.forward)
        for port, theirs in self._ports.items():
            _require_free(port, theirs)
        if options.send or options.fetch:
            from ..client import transfer

            self._to_send, self._to_fetch = transfer.names_to_send(options.send), transfer.names_to_fetch(options.fetch)

    def run(self, bench: RemoteBench, lease_id: int, is_holding: bool) -> int:
        """Returns the command's status. With `is_holding`, the lease lasts as long as the connection."""
        options = self._options
        flags = [*["--admit-login"] * options.admit_login, *["--join"] * options.join, *["--json"] * options.json]
        command = ["--", *options.command] if options.verb == "run" else []  # A shell is the bench's.
        order: Order = {"lease": lease_id, "host": bench.host, "name": os.urandom(8).hex()}
        order.update({"ends_with_client": is_holding, "arguments": [options.verb, *flags, *command]})
        if not (options.send or options.fetch or self._ports):
            if not is_holding:  # The command's session needs the master to be there.
                bench.ask(requests.LookUp())
            return self._enter(bench, order, [])

        bench.may_hold, workspace = True, bench.ask(requests.Workspace())
        if not hosts.is_plain(workspace, "/.-"):
            raise BenchleaseError(
                "transfer_failed", f"{bench.host}: {workspace!r} is no directory of ours", "Upgrade the bench."
            )
        order["relays"] = {f"{workspace}/{port}": port for port in self._ports.values()}
        forwards = [f"-L127.0.0.1:{port}:{workspace}/{theirs}" for port, theirs in self._ports.items()]
        if options.send or options.fetch:
            order["directory"] = f"{workspace}/{WORK}"
            return self._with_files(bench, order, forwards)
        return self._enter(bench, order, forwards)

    def _with_files(self, bench: RemoteBench, order: Order, forwards: list[str]) -> int:
        from ..client import transfer

        if self._to_send:
            transfer.send(bench, self._to_send, order["directory"])
        status = self._enter(bench, order, forwards)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        try:
            if self._to_fetch:
                transfer.fetch(bench, self._to_fetch, order["directory"], output.note)
        except (BenchleaseError, OSError) as error:
            failed = BenchleaseError.of(error).report()
            return status or failed
        return status

    @staticmethod
    def _enter(bench: RemoteBench, order: Order, forwards: list[str]) -> int:
        def stop() -> bool:
            try:
                return bench.ask(requests.Stop(lease=order["lease"], name=order["name"]))
            except BenchleaseError:
                return False

        terminal = "-t" if os.isatty(0) and os.isatty(1) else "-T"
        strict = ["-oExitOnForwardFailure=yes"] * bool(forwards)
        status = runner.run_ssh(bench.entering([terminal, *strict, *forwards], order), stop)
        if forwards:  # A master of the user's own would keep them.
            spawn.output_of(bench.ssh_command(["-Ocancel", *forwards]), dict(os.environ))
        return status
