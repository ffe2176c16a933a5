"""Our volumes on a daemon: one upload for each runtime, and none kept that nothing uses."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.errors import APIError

from ...cdi.paths import SUPERVISOR
from ...undo import Undo
from .. import archive
from ..launch import PRIVATE
from ..record import RUNTIME_VOLUME, SCAFFOLD
from . import transfer

RUNTIME_LABEL = "benchlease.confine.runtime"
SANDBOX_LABEL = "benchlease.confine.supervisor-of"
# The last file of an upload, with the name of its directory. So two uploads at once don't touch each other's files.
CURRENT = "current"
SCAFFOLD_SECONDS = 3600


def _mount(source: str, target: str, read_only: bool, labels: dict[str, str]) -> dict[str, Any]:
    # Without NoCopy, the daemon would fill an empty volume from the image.
    options = {"NoCopy": True, "Labels": labels}
    return {"Type": "volume", "Source": source, "Target": target, "ReadOnly": read_only, "VolumeOptions": options}


def runtime_mount(volume: str, target: str, read_only: bool) -> dict[str, Any]:
    return _mount(volume, target, read_only, {RUNTIME_LABEL: volume.rpartition("-")[2]})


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


def discard(client: Any, container: str) -> None:
    """With all its anonymous volumes."""
    client.remove_container(container, v=True, force=True)


@contextmanager
def discarded_after(client: Any, scaffold: str) -> Iterator[None]:
    with Undo(lambda: discard(client, scaffold)):
        yield
    with suppress(APIError):  # The work is done, and a later task prunes the scaffold.
        discard(client, scaffold)


@contextmanager
def runtime_provided(client: Any, image_id: str, sandbox: str) -> Iterator[tuple[str, str, str]]:
    """A volume with the runtime, the runtime's directory in it, and a plain container that keeps it from pruning."""
    from .runtime import Runtime  # An unchanged task needn't wait for its imports.

    runtime = Runtime()
    volume, path = f"benchlease-runtime-{runtime.digest}", unguessable_path()
    # The archive API needs a container, though not one that runs.
    host = {"Mounts": [runtime_mount(volume, path, read_only=False)], "NetworkMode": "none"}
    config = {"Image": image_id, "Entrypoint": [path], "HostConfig": host}
    carrier = client.create_container_from_config(config, scaffold_name(sandbox))["Id"]
    with discarded_after(client, carrier):
        directory = transfer.download(client, carrier, f"{path}/{CURRENT}").decode(errors="replace")
        if not re.fullmatch(f"{PRIVATE}/[0-9a-f]{{32}}", directory):
            directory = f"{PRIVATE}/{os.urandom(16).hex()}"
            files = {f"{directory}/{name}": content for name, content in runtime.files().items()}
            modes = {f"{PRIVATE}/": 0o111, **dict.fromkeys(files, 0o755), CURRENT: 0o400}
            everything = {f"{PRIVATE}/": b"", **files, CURRENT: directory.encode()}
            client.put_archive(carrier, path, archive.packed(everything, modes))
        yield volume, directory, carrier


def prune(client: Any, sandbox: str, keep: str | None = None) -> None:
    """Also the scaffolds of a task that was killed, since they hold volumes. Another sandbox's may be in use."""
    for found in client.containers(all=True, filters={"name": SCAFFOLD}):
        is_scaffold = any(re.fullmatch(f"/{SCAFFOLD}[0-9a-f]{{32}}", name) for name in found["Names"])
        is_own = any(name.startswith(f"/{_scaffold_prefix(sandbox)}") for name in found["Names"])
        if is_scaffold and (is_own or found["Created"] < time.time() - SCAFFOLD_SECONDS):
            with suppress(APIError):
                discard(client, found["Id"])
    for volume in client.volumes(filters={"dangling": "true"})["Volumes"] or ():
        # A daemon that dies during a create leaves the supervisor's volume, and so does `docker rm` without -v.
        is_orphan = (volume["Labels"] or {}).get(SANDBOX_LABEL) == sandbox
        if is_orphan or (RUNTIME_VOLUME.fullmatch(volume["Name"]) and volume["Name"] != keep):
            with suppress(APIError):  # Another task has just taken or removed it.
                client.remove_volume(volume["Name"])
