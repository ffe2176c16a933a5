"""Holding targets while a block runs, here or on another bench."""

import logging
import math
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from ansible_collections.benchlease.confine.plugins.module_utils._benchlease import durations
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.client import remote
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.errors import BenchleaseError
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.fleet.choice import Choice
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.protocol import replies, requests

from . import connections, occupying

log = logging.getLogger("benchlease")


@dataclass(frozen=True)
class Held:
    """A lease, while its block runs."""

    id: int
    host: str | None  # None for this machine.
    targets: tuple[str, ...]
    ttys: tuple[str, ...]
    env: Mapping[str, str]  # What a command in the lease gets, such as BENCHLEASE_BUSDEV and the targets' own.
    is_guarded: bool  # Whether the kernel keeps others out.
    _bench: remote.RemoteBench | None = field(repr=False, compare=False)

    def run(self, argv: Sequence[str | os.PathLike[str]], **options: Any) -> subprocess.CompletedProcess[Any]:
        """Run a command in the lease, on its bench. The options are those of `subprocess.run`, but `check` is on."""
        if isinstance(argv, str):
            raise BenchleaseError(
                "usage", "the command must be a list of words", 'For a shell, use ["sh", "-c", TEXT].'
            )
        words, options = [os.fspath(word) for word in argv], {"check": True, **options}
        if not self._bench:
            return subprocess.run(words, **options)  # noqa: PLW1510
        order: remote.Order = {"lease": self.id, "host": self._bench.host, "is_quiet": True}
        if (variables := options.pop("env", None)) is not None:
            message = f"`env` would be that of ssh, and {words[0]} on {self.host} wouldn't get it"
            raise BenchleaseError("usage", message, f"Start the command with: env {next(iter(variables), 'NAME')}=...")
        if directory := options.pop("cwd", None):
            order["directory"] = os.fspath(directory)
        order["arguments"] = ["run", "--join", "--", *words]  # Joined, so that the lease doesn't end with it.
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)  # ssh would swallow this program's.
        check = options.pop("check")
        done = subprocess.run(self._bench.entering(["-T"], order), check=False, **options)
        done.args = words
        if check:
            done.check_returncode()
        return done


def _held(receipt: replies.Receipt, bench: remote.RemoteBench | None) -> Held:
    variables = {name: value for name, value in receipt["env"].items() if value}
    return Held(
        id=receipt["lease"]["id"] or 0,
        host=bench.host if bench else None,
        targets=tuple(receipt["lease"]["targets"]),
        ttys=tuple(variables.get("BENCHLEASE_TTY", "").split()),
        env=variables,
        is_guarded=receipt["mode"] == "kernel",
        _bench=bench,
    )


def seconds_in(timeout: float | str | timedelta | None) -> int | None:
    """0 is not to wait, and None is to wait without end."""
    try:
        if isinstance(timeout, str):
            return 0 if timeout.strip() == "0" else durations.seconds_in(timeout)
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        return None if seconds is None or seconds == math.inf else max(0, math.ceil(seconds))
    except ValueError as error:
        raise BenchleaseError("usage", f"timeout: {error}", "Give seconds, or text such as 10m.") from None


@contextmanager
def lease(
    *targets: str,
    tag: str | Sequence[str] = (),
    count: int = 1,
    timeout: float | str | timedelta | None = 0,
    purpose: str = "",
    label: str = "",
    hosts: str | Sequence[str] | None = None,
) -> Iterator[Held]:
    """Hold the targets, or any `count` with the tag. If they are busy, queue for `timeout`; None is without end.

    On this bench, this process and the children that it starts in the block can open the hardware. With `hosts`,
    only what `Held.run` starts can. Raises BenchleaseError, whose `code` is "busy" or "timeout" if none can be had.
    """
    seconds, tags = seconds_in(timeout), tag if isinstance(tag, str) else ",".join(tag)
    wish = requests.Run(targets=targets, tag=tags, count=count, purpose=purpose, label=label, wait=seconds != 0)
    if not (targets or tags):
        raise BenchleaseError("usage", "name a target, or give a tag", "See: benchlease status")
    if not (named := connections.hosts_in(hosts)):
        with occupying.occupied(wish, seconds, log.info) as receipt:
            yield _held(receipt, None)
        return
    bench, receipt = Choice(wish, seconds, log.info).obtain(named)
    try:
        yield _held(receipt, bench)
    finally:
        remote.close([bench])
