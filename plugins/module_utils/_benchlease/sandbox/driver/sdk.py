"""What the Docker SDK is for: daemons on other hosts, and the logins that a pull needs. It is slow to import."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.errors import APIError, DockerException
from requests import RequestException
from urllib3.exceptions import HTTPError

from .api import RefusedError, UnavailableError

CERTIFICATE_FILES = {"ca_path": "ca.pem", "client_cert": "cert.pem", "client_key": "key.pem"}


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


@contextmanager
def _with_our_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise RefusedError(error.status_code or 500, str(error.explanation)) from None
    except (DockerException, RequestException, HTTPError) as error:
        raise UnavailableError(str(error)) from None


class _Answer:
    def __init__(self, response: Any) -> None:
        self._response, self.status = response, response.status_code
        self.headers = {name.lower(): value for name, value in response.headers.items()}
        # After an upgrade, HTTP sees no body.
        self._source = response.raw._fp.fp if self.status == 101 else response.raw

    def read(self, size: int | None = None) -> bytes:
        with _with_our_errors():
            return bytes(self._source.read(size))

    def close(self) -> None:
        with suppress(BrokenPipeError):  # The SDK says goodbye to an ssh that may have gone.
            self._response.close()


class Sdk:
    def __init__(self, options: dict[str, Any]) -> None:
        if options["docker_host"].startswith("ssh://"):
            import paramiko  # noqa: F401 - so that its absence is reported as any other library's

        settings = {"version": options["api_version"], "timeout": options["timeout"], "tls": _tls(options) or False}
        try:
            self._client: Any = docker.APIClient(
                options["docker_host"], use_ssh_client=options["use_ssh_client"], **settings
            )
        except Exception as error:  # Each transport has kinds of its own.
            raise UnavailableError(str(error)) from None
        self.version: str = self._client.api_version

    def request(self, method: str, target: str, body: bytes, kind: str, seconds: float | None) -> _Answer:
        headers = {"Content-Type": f"application/{kind}", "Accept-Encoding": "identity"}
        if "/exec/" in target and method == "POST":  # Or HTTP would close an ssh connection right after the headers.
            headers.update(Connection="Upgrade", Upgrade="tcp")
        with _with_our_errors():
            url = self._client.base_url + target
            return _Answer(self._client.request(method, url, data=body, headers=headers, timeout=seconds, stream=True))

    def pull(self, image: str) -> Iterator[Any]:
        with _with_our_errors():
            yield from self._client.pull(image, stream=True, decode=True)

    def close(self) -> None:
        self._client.close()
