"""One supervised container: create, upload, start, and hear the supervisor's verdict."""

from __future__ import annotations

import json
import os
import re
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any

from docker.errors import APIError

from ..cdi.context import Context
from ..cdi.paths import SUPERVISOR
from ..errors import BenchleaseError
from . import archive
from .plan import CONTEXT, PLAN, VERDICT
from .runtime import Runtime

if TYPE_CHECKING:
    from .plan import Plan
    from .request import Request

VERDICT_SECONDS = 120
MAX_OUTPUT_BYTES = 1 << 20
RUNTIME_LABEL = "benchlease.confine.runtime"
RUNTIME_COMPLETE = "complete"


def _volume(source: str, target: str, read_only: bool = False) -> dict[str, Any]:
    # Without NoCopy, the daemon would fill an empty volume from the image.
    return {
        "Type": "volume",
        "Source": source,
        "Target": target,
        "ReadOnly": read_only,
        "VolumeOptions": {"NoCopy": True},
    }


def _unguessable_path() -> str:
    """No image can have prepared a link here, so what runs from this path is ours."""
    return f"/.benchlease-{os.urandom(8).hex()}"


def create(client: Any, request: Request, image: dict[str, Any], name: str | None, only_resolve: bool = False) -> str:
    """Returns its id. If this fails, nothing of the container is left."""
    files, mounts = {}, [_volume("", SUPERVISOR)]
    if request.devices:
        context = Context("docker", request.devices, _spec_dirs(client))
        files[os.path.basename(CONTEXT)] = context.dump()
        mounts += [
            {
                "Type": "bind",
                "Source": d["source"],
                "Target": d["path"],
                "ReadOnly": True,
                "BindOptions": {"CreateMountpoint": True},
            }
            for d in context.spec_dirs
        ]
    runtime_path = _unguessable_path()
    files[os.path.basename(PLAN)] = json.dumps(request.plan(image, runtime_path, only_resolve)).encode()
    mounts.append(_volume(_provide_runtime(client, image), runtime_path, read_only=True))

    config = request.container_config(image, runtime_path, mounts, only_resolve)
    container: str = client.create_container_from_config(config, name)["Id"]
    try:
        archive.upload(client, container, SUPERVISOR, files, 0o600)
    except BaseException:
        discard(client, container)
        raise
    return container


def _spec_dirs(client: Any) -> list[dict[str, str]]:
    sources = client.info().get("CDISpecDirs")
    if not sources:
        raise BenchleaseError(
            "cdi_unsupported",
            "the Docker daemon reports no CDI spec directories",
            'CDI needs Docker 25 or later, and before 28.2 also {"features": {"cdi": true}} in daemon.json.',
        )
    return [{"path": f"{SUPERVISOR}/cdi-specs/{index}", "source": source} for index, source in enumerate(sources)]


def _provide_runtime(client: Any, image: dict[str, Any]) -> str:
    """The name of a volume with the supervisor's runtime, uploaded unless the daemon has all of it."""
    runtime = Runtime()
    volume, path = f"benchlease-runtime-{runtime.digest}", _unguessable_path()
    client.create_volume(volume, labels={RUNTIME_LABEL: runtime.digest})
    # The archive API needs a container, though not one that runs.
    config = {"Image": image["Id"], "Entrypoint": [path], "HostConfig": {"Mounts": [_volume(volume, path)]}}
    carrier = client.create_container_from_config(config)["Id"]
    try:
        if archive.download(client, carrier, f"{path}/{RUNTIME_COMPLETE}") is None:
            archive.upload(client, carrier, path, {**runtime.files(), RUNTIME_COMPLETE: b""}, 0o755)
    finally:
        discard(client, carrier)
    return volume


def start(client: Any, container: str, request: Request, image: dict[str, Any], is_new: bool) -> dict[str, Any]:
    """The verdict on this start. Raises unless the workload now runs confined, or has run."""
    if not is_new:
        archive.upload(client, container, SUPERVISOR, {os.path.basename(VERDICT): b""}, 0o600)
    try:
        client.start(container)
    except APIError as error:
        if request.devices:
            _explain_refusal(client, request, image, str(error.explanation))
        raise
    return _await_verdict(client, container)


def _explain_refusal(client: Any, request: Request, image: dict[str, Any], refusal: str) -> None:
    """Raises the real reason, if it lies in the specs. The supervisor, started without the devices, can tell."""
    throwaway = create(client, request, image, None, only_resolve=True)
    try:
        client.start(throwaway)
        specs = _await_verdict(client, throwaway)["specs"]
    finally:
        discard(client, throwaway)
    if "CDI device" not in refusal:
        return
    versions = ", ".join(f"{file} (cdiVersion {version})" for file, version in specs.items())
    raise BenchleaseError(
        "spec_mismatch",
        f"the devices are defined by {versions}, but the daemon says: {refusal}",
        "cdiVersion 1.0.0 needs Docker 28.2, and 1.1.0 needs 29.2. If a host path is gone, generate the spec again.",
    )


def read_plan(client: Any, container: str) -> Plan | None:
    """None if its creation was cut short."""
    text = archive.download(client, container, PLAN)
    return json.loads(text) if text else None


def read_verdict(client: Any, container: str) -> dict[str, Any] | None:
    """Raises the supervisor's error, if that is what it last wrote."""
    text = archive.download(client, container, VERDICT) or b""
    verdict = json.loads(text) if text.endswith(b"\n") else None
    if verdict and "error" in verdict:
        raise BenchleaseError(**verdict["error"])
    return verdict


def _await_verdict(client: Any, container: str) -> dict[str, Any]:
    deadline = time.monotonic() + VERDICT_SECONDS
    while True:
        # In this order, since the supervisor writes before it ends.
        state = client.inspect_container(container)["State"]
        if verdict := read_verdict(client, container):
            return verdict
        if state["Status"] != "running" or time.monotonic() > deadline:
            raise _silent_failure(client, container)
        time.sleep(0.02)


def _silent_failure(client: Any, container: str) -> BenchleaseError:
    """With no verdict the workload never ran, so all that the log holds is the supervisor's."""
    log = client.logs(container, tail=2).decode(errors="replace")
    if told := re.fullmatch(r"benchlease: (.*) \[(\w+)\]\nbenchlease: (.*)\n", log):
        return BenchleaseError(told[2], told[1], told[3])
    return BenchleaseError(
        "supervisor_failed",
        f"the supervisor gave no verdict, and the workload wasn't started: {log.strip()}",
        "The daemon must run on this host's architecture, and the container needs some 20 MB of memory.",
    )


def output(client: Any, container: str, after: str | None) -> str:
    """The end of what it printed. `after` is when its previous run finished, as the daemon gives that."""
    whole, _, fraction = (after or "").rstrip("Z").partition(".")
    has_run = whole > "1970"
    since = datetime.fromisoformat(f"{whole}+00:00").timestamp() + float(f"0.{fraction}") if has_run else None
    tail = bytearray()
    for chunk in client.logs(container, since=since, stream=True, follow=False):
        tail += chunk
        del tail[:-MAX_OUTPUT_BYTES]
    return tail.decode(errors="replace")


def discard(client: Any, container: str) -> None:
    """With all its anonymous volumes."""
    client.remove_container(container, v=True, force=True)


def own_volume(details: dict[str, Any]) -> str | None:
    return next((mount["Name"] for mount in details["Mounts"] if mount["Destination"] == SUPERVISOR), None)


def remove(client: Any, details: dict[str, Any]) -> None:
    """Other anonymous volumes than the supervisor's stay, since they may hold the workload's data."""
    client.stop(details["Id"])
    client.remove_container(details["Id"], force=True)
    client.remove_volume(own_volume(details))
