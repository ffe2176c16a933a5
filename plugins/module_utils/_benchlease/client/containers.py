"""The shims for docker and podman. A container is its engine's child, so by itself it would be outside the lease."""

from __future__ import annotations

import os
import sys

from ..errors import BenchleaseError
from ..kernel import procfs, spawn
from .environment import behind_shim

# Of the options that can come before the verb, those that take no value.
FLAGS = ("-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--syslog", "--transient-store", "--noout")


def end_of_verb(arguments: list[str]) -> int:
    """Where the options of `run` or `create` begin. 0 for any other verb."""
    words = iter(enumerate(arguments, 1))
    for position, word in words:
        if word in ("run", "create"):
            return position
        if not word.startswith("-") and word != "container":
            break
        if word.startswith("-") and not (word in FLAGS or "=" in word or (word[2:] and word[1] != "-")):
            next(words, None)
    return 0


def _options_for(engine: str, arguments: list[str], environment: dict[bytes, bytes]) -> list[str]:
    """Those that keep a container in the lease. None do for a rootless Docker, or where the lease has no slice."""
    is_remote = b"CONTAINER_HOST" in environment or {"-r", "--remote", "--url"} & set(arguments)
    if engine == "podman" and os.geteuid() and not is_remote:
        # It has no daemon, so without a cgroup of its own the container stays in this one.
        return ["--cgroup-manager=cgroupfs", "--cgroups=disabled"]
    parent = os.fsdecode(environment.get(b"BENCHLEASE_CGROUP_PARENT", b""))
    is_rootless = engine == "docker" and b"/run/user/" in environment.get(b"DOCKER_HOST", b"")
    return [f"--cgroup-parent={parent}"] if parent and not is_rootless else []


def main(arguments: list[str]) -> int:
    """Returns only if the engine's command can't be run."""
    engine, environment = os.path.basename(sys.argv[0]), procfs.initial_environment()
    if environment.get(b"BENCHLEASE_TARGETS") and (end := end_of_verb(arguments)):
        if not (options := _options_for(engine, arguments, environment)):
            sys.stderr.write("benchlease: this container will be outside the lease; see: benchlease admit --help\n")
        arguments = [*arguments[:end], *options, *arguments[end:]]  # The user's own come later, and so win.
    try:
        spawn.become([os.fsdecode(behind_shim(engine.encode(), environment)), *arguments], environment)
    except BenchleaseError as error:
        return error.report(False)
