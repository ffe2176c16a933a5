"""Reaching a Docker daemon, or Podman's socket, and learning what it can do."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from ...errors import BenchleaseError
from .. import hosts
from ..record import Sandbox, checked_name, without_secrets
from .api import Client, NotFoundError, RefusedError, UnavailableError, on_socket

if TYPE_CHECKING:
    from .sdk import Sdk

# Docker reports the kernel's name for an architecture, and Podman Go's.
GO_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


def socket_of(docker_host: str) -> str | None:
    """None for a daemon on another host."""
    scheme, _, path = docker_host.partition("://")
    return "/" + (path.lstrip("/") or "var/run/docker.sock") if scheme == "unix" else None


@contextmanager
def connected(options: dict[str, Any]) -> Iterator[Client]:
    """Its errors are turned into ours."""

    def sdk() -> Sdk:
        from .sdk import Sdk

        return stack.enter_context(closing(Sdk(options)))

    try:
        with ExitStack() as stack:
            if path := socket_of(options["docker_host"]):
                yield Client(
                    on_socket(path), options["api_version"], options["timeout"], lambda image: sdk().pull(image)
                )
            else:
                yield Client((remote := sdk()).request, remote.version, options["timeout"], remote.pull)
    except (BenchleaseError, UnavailableError) as error:
        told = BenchleaseError.of(error, _as_ours(options, error))
        raise BenchleaseError(told.code, without_secrets(told.msg), told.hint) from None


def _as_ours(options: dict[str, Any], error: Exception) -> BenchleaseError:
    if isinstance(error, BenchleaseError):
        return error
    if isinstance(error, RefusedError):
        return BenchleaseError(
            "docker_error", f"the Docker daemon says: {error}", "Correct what it names, and try again."
        )
    return BenchleaseError(
        "docker_unavailable",
        f"no answer from the Docker daemon at {options['docker_host']}: {error}",
        "Check that it runs, and that you may use its socket (for a task, become: true), certificate or ssh login.",
    )


def find(client: Client, name: str) -> Sandbox | None:
    try:
        details = client.inspect(checked_name(name))
    except NotFoundError:
        return None
    return Sandbox(details) if details["Name"] == f"/{name}" else None  # The daemon also matches the start of an id.


def info(client: Client) -> Any:
    """Podman's claims a limit on processes that it can't enforce, so there its own list of controllers decides."""
    found = client.info()
    if hosts.engine_of(found) == "podman":
        controllers = client.call("GET", "/libpod/info")["host"].get("cgroupControllers") or ()
        found.update(PidsLimit="pids" in controllers, MemoryLimit="memory" in controllers)
    return found


def refuse_other_architecture(info: dict[str, Any]) -> None:
    theirs = GO_ARCHITECTURES.get(info["Architecture"], info["Architecture"])
    if (info["OSType"], theirs) != ("linux", os.uname().machine):
        raise BenchleaseError(
            "architecture_mismatch",
            f"the daemon runs {info['OSType']} on {theirs}, and the task runs on {os.uname().machine}",
            "The supervisor is a copy of the task's Python. Run the task on the daemon's host, or on one like it.",
        )


def spec_dirs(info: dict[str, Any], given: list[str] | None) -> list[str]:
    """The directories from which this daemon takes its CDI specs. They are never guessed."""
    if hosts.engine_of(info) == "podman":
        if given:
            return given
        problem = "Podman doesn't report its CDI spec directories"
        hint = "Set spec_dirs to the cdi_spec_dirs of its containers.conf, by default [/etc/cdi, /var/run/cdi]."
    elif reported := info.get("CDISpecDirs"):
        if given and given != reported:
            message = f"spec_dirs is for Podman, and this Docker daemon reads {', '.join(reported)}"
            raise BenchleaseError("invalid_option", message, "Leave spec_dirs out.")
        return list(reported)
    else:
        problem = "the Docker daemon reports no CDI spec directories"
        hint = "CDI needs Docker 25 or later. Before 28.2 it must be switched on, as the role gpu_sandbox_host does."
    raise BenchleaseError("cdi_unsupported", problem, hint)
