"""The shims for docker and podman. A container is its engine's child, so by itself it would be outside the lease."""

from __future__ import annotations

import os
import sys

from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from .environment import behind_shim

# Of the options that can come before the verb, those that take no value.
FLAGS = ("-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--syslog", "--transient-store", "--noout")


def with_options(arguments: list[str], options: list[str]) -> list[str]:
    """For `run` and `create`. The user's own come later, and so win."""
    words = iter(enumerate(arguments, 1))
    for position, word in words:
        if word in ("run", "create"):
            return [*arguments[:position], *options, *arguments[position:]]
        if not word.startswith("-") and word != "container":
            break
        if word.startswith("-") and not (word in FLAGS or "=" in word or (word[2:] and word[1] != "-")):
            next(words, None)
    return arguments


def _is_rootless(engine: str, arguments: list[str], environment: dict[bytes, bytes]) -> bool:
    """Then its containers are under its user's systemd, where the lease has no slice."""
    if engine == "docker":
        return b"/run/user/" in environment.get(b"DOCKER_HOST", b"")
    return bool(os.geteuid()) and not (b"CONTAINER_HOST" in environment or {"-r", "--remote", "--url"} & set(arguments))


def main(arguments: list[str]) -> int:
    """Returns only if the engine's command can't be run."""
    engine, environment = os.path.basename(sys.argv[0]), procfs.initial_environment()
    parent = os.fsdecode(environment.get(b"BENCHLEASE_CGROUP_PARENT", b""))
    try:
        program, placed = (
            behind_shim(engine.encode(), environment),
            with_options(arguments, [f"--cgroup-parent={parent}"]),
        )
        if not parent or _is_rootless(engine, arguments, environment):
            if placed != arguments and environment.get(b"BENCHLEASE_TARGETS"):
                sys.stderr.write("benchlease: this container will be outside the lease; see: benchlease admit --help\n")
            placed = arguments
        spawn.become([os.fsdecode(program), *placed], environment)
    except BenchleaseError as error:
        return error.report(False)
