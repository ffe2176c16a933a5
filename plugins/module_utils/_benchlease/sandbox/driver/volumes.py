"""Our volumes on a daemon: one upload for each runtime, and none kept that nothing uses."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...cdi.paths import SUPERVISOR
from ...undo import Undo
from .. import archive
from ..launch import PRIVATE
from ..record import RUNTIME_VOLUME, SCAFFOLD, is_runtime_volume
from . import lock, runtime_digest, transfer
from .api import Client, RefusedError

RUNTIME_LABEL = "benchlease.confine.runtime"
SANDBOX_LABEL = "benchlease.confine.supervisor-of"
WHOLE = "whole"  # The last file of an upload.
UPLOAD_SECONDS = 300
SCAFFOLD_SECONDS = 3600


def _mount(source: str, target: str, read_only: bool, labels: dict[str, str]) -> dict[str, Any]:
    # Without NoCopy, the daemon would fill an empty volume from the image.
    options = {"NoCopy": True, "Labels": labels}
    return {"Type": "volume", "Source": source, "Target": target, "ReadOnly": read_only, "VolumeOptions": options}


def supervisors_mount(sandbox: str) -> dict[str, Any]:
    return _mount("", SUPERVISOR, False, {SANDBOX_LABEL: sandbox})


def unguessable_path() -> str:
    """No image can have prepared a link here."""
    return f"/.benchlease-{os.urandom(8).hex()}"


def _scaffold_prefix(sandbox: str) -> str:
    return SCAFFOLD + hashlib.sha256(sandbox.encode()).hexdigest()[:16]


def scaffold_name(sandbox: str) -> str:
    """For a container that lasts only a moment."""
    return _scaffold_prefix(sandbox) + os.urandom(8).hex()


def discard(client: Client, container: str) -> None:
    """With all its anonymous volumes."""
    client.remove(container, with_volumes=True)


@contextmanager
def discarded_after(client: Client, scaffold: str) -> Iterator[None]:
    with Undo(lambda: discard(client, scaffold)):
        yield
    with suppress(RefusedError):  # The work is done, and a later task prunes the scaffold.
        discard(client, scaffold)


@contextmanager
def carrier(client: Client, image_id: str, sandbox: str, mounts: list[dict[str, Any]]) -> Iterator[str]:
    """A plain container that never runs. The archive API needs one."""
    config = {"Image": image_id, "Entrypoint": ["none"], "HostConfig": {"Mounts": mounts, "NetworkMode": "none"}}
    with discarded_after(client, created := client.create(config, scaffold_name(sandbox))):
        yield created


class RuntimeVolume:
    """The volume with this host's runtime. Its label has the random name of the runtime's directory in it."""

    def __init__(self, client: Client) -> None:
        self._client, self._name = client, RUNTIME_VOLUME + runtime_digest.digest()
        new = {RUNTIME_LABEL: f"/{PRIVATE}/{os.urandom(16).hex()}"}
        self._labels = {**new, **client.create_volume(self._name, new)}
        self.directory = self._labels[RUNTIME_LABEL]

    def mount(self, target: str, read_only: bool) -> dict[str, Any]:
        return _mount(self._name, target, read_only, self._labels)

    def fill(self, container: str, target: str, image_id: str, sandbox: str) -> None:
        """Unless that is done. The `container` has it at `target`, and so keeps it from being pruned."""
        client, mark = self._client, f"{self.directory}/{WHOLE}"
        if transfer.download(client, container, target + mark):
            return
        with lock.held(client, f"the volume {self._name}", time.monotonic() + UPLOAD_SECONDS):
            if not transfer.download(client, container, target + mark):
                from . import runtime  # Its imports are slow.

                files = {f"{self.directory[1:]}/{name}": content for name, content in runtime.files().items()}
                modes = {f"{PRIVATE}/": 0o111, **dict.fromkeys(files, 0o755)}
                packed = archive.packed({f"{PRIVATE}/": b"", **files, mark[1:]: b"yes"}, modes)
                with carrier(client, image_id, sandbox, [self.mount(target, read_only=False)]) as writer:
                    client.upload(writer, target, packed)


def prune(client: Client, sandbox: str, keep: str | None = None) -> None:
    """Also the scaffolds of a task that was killed, since they hold volumes. Another sandbox's may be in use."""
    for found in client.call("GET", "/containers/json", all=1, filters=json.dumps({"name": [SCAFFOLD]})):
        is_scaffold = any(re.fullmatch(f"/{SCAFFOLD}[0-9a-f]{{32}}", name) for name in found["Names"])
        is_own = any(name.startswith(f"/{_scaffold_prefix(sandbox)}") for name in found["Names"])
        if is_scaffold and (is_own or found["Created"] < time.time() - SCAFFOLD_SECONDS):
            with suppress(RefusedError):
                discard(client, found["Id"])
    for volume in client.call("GET", "/volumes", filters=json.dumps({"dangling": ["true"]}))["Volumes"] or ():
        # A daemon that dies during a create leaves the supervisor's volume, and so does `docker rm` without -v.
        is_orphan = (volume["Labels"] or {}).get(SANDBOX_LABEL) == sandbox
        if is_orphan or (is_runtime_volume(volume["Name"]) and volume["Name"] != keep):
            with suppress(RefusedError):  # Another task has just taken or removed it.
                client.remove_volume(volume["Name"])
