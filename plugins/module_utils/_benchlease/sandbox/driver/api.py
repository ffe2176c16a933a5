"""The few calls of Docker's API that sandboxes need. Podman answers them too."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol
from urllib.parse import quote, urlencode

from ...engine_socket import Answer


class UnavailableError(Exception):
    """The daemon doesn't answer."""


class RefusedError(UnavailableError):
    """It has answered with an error."""

    def __init__(self, status: int, explanation: str) -> None:
        super().__init__(explanation)
        self.status = status


class NotFoundError(RefusedError): ...


class Body(Protocol):
    status: int
    headers: dict[str, str]

    def read(self, size: int = ...) -> bytes: ...
    def close(self) -> None: ...


# From the method, the target, the body, its kind, and the seconds to wait.
Transport = Callable[[str, str, bytes, str, "float | None"], Body]


def on_socket(path: str) -> Transport:
    return lambda *request: Answer(path, *request)


class Client:
    """`pull` gives the events of an image's pull, and knows the user's logins."""

    def __init__(
        self, transport: Transport, version: str, seconds: float, pull: Callable[[str], Iterator[Any]]
    ) -> None:
        self._transport, self._seconds, self.pull = transport, seconds, pull
        self._prefix = ""
        if version == "auto":
            with self.stream("GET", "/_ping") as answer:
                version = answer.headers.get("api-version", "")
        self._prefix = f"/v{version}" * bool(version)

    @contextmanager
    def stream(
        self, method: str, path: str, /, body: object = None, is_patient: bool = False, **query: object
    ) -> Iterator[Body]:
        """`body` is a tar archive, or else what to send as JSON."""
        data, kind = (
            (body, "x-tar") if isinstance(body, bytes) else (b"" if body is None else json.dumps(body).encode(), "json")
        )
        target = self._prefix + quote(path, safe="/:") + f"?{urlencode(query)}" * bool(query)
        try:
            with closing(self._transport(method, target, data, kind, None if is_patient else self._seconds)) as answer:
                if answer.status >= 400:
                    said = answer.read().decode(errors="replace").strip()
                    said = json.loads(said).get("message", said) if said.startswith("{") else said
                    raise (NotFoundError if answer.status == 404 else RefusedError)(answer.status, said)
                yield answer
        except (OSError, json.JSONDecodeError) as error:
            raise UnavailableError(str(error) or "it hung up") from None

    def call(self, method: str, path: str, /, body: object = None, is_patient: bool = False, **query: object) -> Any:
        with self.stream(method, path, body, is_patient, **query) as answer:
            content = answer.read()
            return json.loads(content) if content or (method == "GET") else None

    def info(self) -> Any:
        return self.call("GET", "/info")

    def inspect(self, container: str) -> Any:
        return self.call("GET", f"/containers/{container}/json")

    def create(self, config: dict[str, Any], name: str) -> str:
        return str(self.call("POST", "/containers/create", config, name=name)["Id"])

    def start(self, container: str) -> None:
        self.call("POST", f"/containers/{container}/start")

    def stop(self, container: str) -> None:
        self.call("POST", f"/containers/{container}/stop")

    def rename(self, container: str, name: str) -> None:
        self.call("POST", f"/containers/{container}/rename", name=name)

    def wait(self, container: str) -> int:
        return int(self.call("POST", f"/containers/{container}/wait", is_patient=True)["StatusCode"])

    def remove(self, container: str, with_volumes: bool) -> None:
        self.call("DELETE", f"/containers/{container}", force=1, v=int(with_volumes))

    def upload(self, container: str, directory: str, archive: bytes) -> None:
        self.call("PUT", f"/containers/{container}/archive", archive, path=directory)

    def archive_of(self, container: str, path: str) -> Iterator[bytes]:
        with self.stream("GET", f"/containers/{container}/archive", path=path) as answer:
            yield from iter(lambda: answer.read(1 << 16), b"")

    def create_volume(self, name: str, labels: dict[str, str]) -> dict[str, str]:
        """Returns its labels, which are the earlier ones if it exists."""
        return self.call("POST", "/volumes/create", {"Name": name, "Labels": labels})["Labels"] or {}

    def remove_volume(self, name: str) -> None:
        self.call("DELETE", f"/volumes/{name}")
