"""One supervised container: create, upload, start, and hear the supervisor's verdict."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ...cdi import paths
from ...cdi.context import Context
from ...errors import BenchleaseError
from ...undo import Undo
from .. import hosts, launch, plan
from ..record import Sandbox, without_secrets
from . import daemon, transfer, volumes
from .api import Client, RefusedError, UnavailableError

if TYPE_CHECKING:
    from .request import Request

VERDICT_SECONDS = 120


def create(client: Client, request: Request, name: str, inquiry: plan.Inquiry | None = None) -> Sandbox:
    """If this fails, nothing of the container is left."""
    info, seal, runtime_path = daemon.info(client), os.urandom(16).hex(), volumes.unguessable_path()
    daemon.refuse_other_architecture(info)
    has_host_dev = bool(request.devices) and hosts.makes_nodes(info)
    files = {plan.PLAN: plan.sealed(request.plan(runtime_path, inquiry, has_host_dev), seal)}
    config = request.container_config(seal, info, is_inquiry=inquiry is not None)
    if request.devices:
        sources = daemon.spec_dirs(info, request.spec_dirs)
        spec_dirs = [{"path": f"{paths.SPECS}/{index}", "source": source} for index, source in enumerate(sources)]
        files[plan.CONTEXT] = Context(hosts.engine_of(info), request.devices, spec_dirs).dump()
        # In this form, Docker and Podman both make a directory that is missing.
        config["HostConfig"]["Binds"] = [f"{entry['source']}:{entry['path']}:ro" for entry in spec_dirs]
    if has_host_dev:
        hosts.mount_host_dev(info, config["HostConfig"])

    if more := request.to_make_read_only():
        # The list replaces the daemon's own, which only a plain container shows. Podman has no such setting.
        with volumes.carrier(client, config["Image"], request.name, []) as plain:
            if usual := client.inspect(plain)["HostConfig"].get("ReadonlyPaths"):
                config["HostConfig"]["ReadonlyPaths"] = [*usual, *more]
    runtime = volumes.RuntimeVolume(client)
    config["Entrypoint"] = launch.command(runtime_path + runtime.directory)
    config["HostConfig"]["Mounts"] += [
        volumes.supervisors_mount(request.name),
        runtime.mount(runtime_path, read_only=True),
    ]

    created = client.create(config, name)
    with Undo(lambda: volumes.discard(client, created)):
        runtime.fill(created, runtime_path, config["Image"], request.name)
        sandbox = Sandbox(client.inspect(created))
        request.verify_kept(sandbox.details, is_inquiry=inquiry is not None)
        transfer.to_supervisor(client, created, files)
        # Such a hook runs ahead of the supervisor, whose own refusal would come too late.
        if request.devices and inquiry is None and transfer.mentions(client, created, paths.SPECS, b"startContainer"):
            inquire(client, request, {})
    return sandbox


def start(client: Client, sandbox: Sandbox, request: Request) -> dict[str, Any]:
    """The verdict on this start. Raises unless the workload now runs confined, or has run."""
    if seconds(sandbox.details["State"]["StartedAt"]):
        transfer.to_supervisor(client, sandbox.id, {plan.VERDICT: b""})
        sandbox.started_again_at = now(client)
    try:
        client.start(sandbox.id)
    except RefusedError as error:
        if request.devices:
            with suppress(UnavailableError):  # A daemon that fails again mustn't hide its first answer.
                explain_refusal(client, request, without_secrets(str(error)))
        raise
    return await_verdict(client, sandbox)


def inquire(client: Client, request: Request, inquiry: plan.Inquiry) -> dict[str, Any]:
    """The answer of a supervisor in a throwaway container, which has no devices and runs nothing. Raises its error."""
    throwaway = create(client, request, volumes.scaffold_name(request.name), inquiry)
    with volumes.discarded_after(client, throwaway.id):
        client.start(throwaway.id)
        return await_verdict(client, throwaway)


def explain_refusal(client: Client, request: Request, refusal: str) -> None:
    """Raises the real reason why the daemon didn't start a container, if that lies in the specs."""
    specs = inquire(client, request, {})["specs"]
    if "CDI device" not in refusal:
        return
    versions = ", ".join(f"{file} (cdiVersion {version})" for file, version in specs.items())
    raise BenchleaseError(
        "spec_mismatch",
        f"the devices are defined by {versions}, but the daemon says: {refusal}",
        "cdiVersion 1.0.0 needs Docker 28.2, and 1.1.0 needs 29.2. If a host path is gone, generate the spec again.",
    )


def read_plan(client: Client, sandbox: Sandbox) -> plan.Plan | None:
    """None if its creation was cut short."""
    found: plan.Plan | None = plan.unsealed(transfer.download(client, sandbox.id, plan.PLAN), sandbox.seal)
    return found


def await_verdict(client: Client, sandbox: Sandbox) -> dict[str, Any]:
    """The supervisor's report, or its error. Either names SELinux where that may be behind a denial."""
    try:
        verdict = _await_verdict(client, sandbox)
    except BenchleaseError as error:
        error.hint = f"{hosts.selinux_advice(sandbox.details, error.msg)} {error.hint}".lstrip()
        raise
    warnings = [text + hosts.selinux_advice(sandbox.details, text) for text in verdict.get("warnings", ())]
    return {**verdict, "warnings": warnings}


def read_verdict(client: Client, sandbox: Sandbox) -> dict[str, Any] | None:
    """None while there is none. Raises the supervisor's error."""
    return plan.verdict_in(transfer.download(client, sandbox.id, plan.VERDICT), sandbox.seal)


def _await_verdict(client: Client, sandbox: Sandbox) -> dict[str, Any]:
    deadline = time.monotonic() + VERDICT_SECONDS
    while True:
        # In this order, since the supervisor writes before it ends.
        state = client.inspect(sandbox.id)["State"]
        if verdict := read_verdict(client, sandbox):
            return verdict
        if state["Status"] != "running" or time.monotonic() > deadline:
            raise _silent_failure(client, sandbox, state)
        time.sleep(0.02)


def _silent_failure(client: Client, sandbox: Sandbox, state: dict[str, Any]) -> BenchleaseError:
    """With no verdict the workload wasn't run, so the end of the log is the supervisor's."""
    said = output(client, sandbox, end_of_earlier_output(sandbox)).text()
    log = "\n".join(without_secrets(said).splitlines()[-2:])
    if told := re.fullmatch(r"benchlease: (.*) \[(\w+)\]\nbenchlease: (.*)", log):
        return BenchleaseError(told[2], told[1], told[3])
    return BenchleaseError(
        "supervisor_failed",
        f"the supervisor gave no verdict (exit status {state['ExitCode']}), and the workload wasn't started: {log}",
        "It needs some 20 MB of memory and 16 open files. Check `memory` and `ulimits`.",
    )


def seconds(timestamp: str) -> float:
    """0 for the time that the daemon gives to what hasn't happened."""
    parts = re.fullmatch(r"(.{19})(\.\d+)?(.*)", timestamp)
    if not parts or timestamp < "1971":
        return 0
    return datetime.fromisoformat(parts[1] + parts[3].replace("Z", "+00:00")).timestamp() + float(parts[2] or 0)


def now(client: Client) -> float:
    return seconds(client.info()["SystemTime"])


def end_of_earlier_output(sandbox: Sandbox) -> float:
    """A busy daemon stamps a run's last lines after that run's end, and the next run's first ones before its start."""
    return max(seconds(sandbox.details["State"]["FinishedAt"]), sandbox.started_again_at)


def output(client: Client, sandbox: Sandbox, since: float) -> transfer.Tail:
    tail = transfer.Tail()
    for chunk in transfer.log(client, sandbox.id, sandbox.details["Config"]["Tty"], since):
        tail.add(chunk)
    return tail


def stop(client: Client, sandbox: Sandbox) -> None:
    """For good. The daemon keeps no note of stopping one that it failed to restart, so the verdict has it."""
    if sandbox.failed_to_restart:
        transfer.to_supervisor(client, sandbox.id, {plan.VERDICT: plan.CALLED_OFF})
    client.stop(sandbox.id)


def remove(client: Client, sandbox: Sandbox) -> None:
    """Other anonymous volumes than the supervisor's stay, since they may hold the workload's data."""
    client.stop(sandbox.id)
    client.remove(sandbox.id, with_volumes=False)
    if sandbox.own_volume:
        client.remove_volume(sandbox.own_volume)
