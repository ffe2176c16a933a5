"""This process's connections to the keeper. They are kept, since making one takes a run of sudo."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.client import hosts
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.client.connection import Connection
from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.errors import BenchleaseError

_idle: list[Connection] = []
os.register_at_fork(after_in_child=_idle.clear)  # The keeper knows a connection by the process that made it.


@contextmanager
def borrowed() -> Iterator[Connection]:
    """Whatever fails in the block is raised as a BenchleaseError."""
    try:
        keeper = _idle.pop()
    except IndexError:
        keeper = Connection()
    try:
        yield keeper
    except BaseException as error:
        keeper.close()  # An answer may still be on its way.
        if isinstance(error, OSError):
            raise BenchleaseError.of(error) from error
        raise
    if keeper.helper:
        keeper.helper.wait()
    _idle.append(keeper)


def hosts_in(given: str | Sequence[str] | None) -> list[str]:
    """None stands for BENCHLEASE_HOSTS. With no hosts, this machine is the bench."""
    given = os.environ.get(hosts.VARIABLE, "") if given is None else given
    return hosts.listed([given] if isinstance(given, str) else list(given))
