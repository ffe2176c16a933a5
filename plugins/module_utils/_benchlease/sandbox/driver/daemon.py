"""Reaching a Docker daemon, or Podman's socket, and learning what it can do."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from requests import RequestException
from urllib3.exceptions import HTTPError

from ...errors import BenchleaseError
from .. import hosts
from ..record import Sandbox, checked_name, without_secrets

CERTIFICATE_FILES = {"ca_path": "ca.pem", "client_cert": "cert.pem", "client_key": "key.pem"}
# Docker reports the kernel's name for an architecture, and Podman Go's.
GO_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


class _Tls(docker.tls.TLSConfig):
    hostname: str | None = None

    def configure_client(self, client: Any) -> None:
        super().configure_client(client)
        if self.hostname:
            client.get_adapter("https://").poolmanager.connection_pool_kw["assert_hostname"] = self.hostname


def _tls(options: dict[str, Any]) -> _Tls | None:
    scheme = options["docker_host"].partition("://")[0]
    is_wanted = scheme == "https" or any(options[name] for name in ("tls", "validate_certs", *CERTIFICATE_FILES))
    if scheme in ("unix", "ssh") or not is_wanted:
        return None
    directory = os.environ.get("DOCKER_CERT_PATH")
    ca, certificate, key = (
        options[name] or (os.path.join(directory, file) if directory else None)
        for name, file in CERTIFICATE_FILES.items()
    )
    verify = options["validate_certs"] is not False
    tls = _Tls(client_cert=(certificate, key) if certificate and key else None, ca_cert=ca, verify=verify)
    tls.hostname = options["tls_hostname"] if verify else None
    return tls


def _unavailable(options: dict[str, Any], error: Exception) -> BenchleaseError:
    return BenchleaseError(
        "docker_unavailable",
        f"no answer from the Docker daemon at {options['docker_host']}: {error}",
        "Check that it runs, and that the task's user may use its socket (become: true), certificate or ssh login.",
    )


def _client(options: dict[str, Any]) -> Any:
    if options["docker_host"].startswith("ssh://"):
        import paramiko  # noqa: F401 - so that its absence is reported as any other library's

    settings = {"version": options["api_version"], "timeout": options["timeout"]}
    try:
        return docker.APIClient(
            options["docker_host"], tls=_tls(options) or False, use_ssh_client=options["use_ssh_client"], **settings
        )
    except Exception as error:  # Each transport has kinds of its own.
        raise _unavailable(options, error) from None


@contextmanager
def connected(options: dict[str, Any]) -> Iterator[Any]:
    """The SDK's client, with its errors turned into ours."""
    try:
        with _client(options) as client:
            yield client
    except (BenchleaseError, DockerException, RequestException, HTTPError) as error:
        told = BenchleaseError.of(error, _as_ours(options, error))
        raise BenchleaseError(told.code, without_secrets(told.msg), told.hint) from None


def _as_ours(options: dict[str, Any], error: Exception) -> BenchleaseError:
    if isinstance(error, APIError):
        hint = "Correct what it names, and try again."
        return BenchleaseError("docker_error", f"the Docker daemon says: {error.explanation}", hint)
    return error if isinstance(error, BenchleaseError) else _unavailable(options, error)


def find(client: Any, name: str) -> Sandbox | None:
    try:
        details = client.inspect_container(checked_name(name))
    except NotFound:
        return None
    return Sandbox(details) if details["Name"] == f"/{name}" else None  # The daemon also matches the start of an id.


def refuse_other_architecture(info: dict[str, Any]) -> None:
    theirs = GO_ARCHITECTURES.get(info["Architecture"], info["Architecture"])
    if (info["OSType"], theirs) != ("linux", platform.machine()):
        raise BenchleaseError(
            "architecture_mismatch",
            f"the daemon runs {info['OSType']} on {theirs}, and the task runs on {platform.machine()}",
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
