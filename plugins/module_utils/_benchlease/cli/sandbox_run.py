"""`benchlease sandbox run` and `rm`. The driver makes the sandbox, and the engine's command carries its streams."""

from __future__ import annotations

import os
import signal
import threading
from typing import TYPE_CHECKING, Any

from .. import libraries
from ..client import runner
from ..client.children import Child, Launch
from ..errors import CANNOT_RUN, BenchleaseError
from ..kernel import procfs
from ..sandbox import task_options
from ..sandbox.engine import Engine
from ..undo import Undo
from . import output
from .sandboxes import variables_in

if TYPE_CHECKING:
    from argparse import Namespace

    from ..client.connection import Connection
    from ..sandbox.driver.attached import Attached
    from ..sandbox.record import Sandbox
    from .verbs import Actions

REFUSED = 125  # As docker run's status.
DAEMON_SECONDS = 120
VERDICT_PAUSE = 1
# By option of the command, the task's option for the same.
RENAMED = {
    "workdir": "working_dir",
    "group_add": "groups",
    "network": "network_mode",
    "publish": "published_ports",
    "device": "cdi_devices",
    "ulimit": "ulimits",
    "spec_dir": "spec_dirs",
    **{
        name: name
        for name in ("image", "user", "tmpfs", "memory", "cpus", "pids_limit", "shm_size", "read_only", "pull")
    },
}


def mount_in(volume: str) -> dict[str, object]:
    """As docker's -v has it."""
    *places, mode = volume.split(":") if volume.count(":") == 2 else [*volume.split(":"), "rw"]
    if len(places) > 2 or not all(places) or mode.lower() not in ("ro", "rw"):
        raise BenchleaseError(
            "usage", f"-v {volume} isn't SOURCE:PATH, with or without :ro", "Write it as -v ./data:/data:ro"
        )
    source = places[0] if len(places) == 2 else ""
    is_bind = source.startswith((".", "~")) or "/" in source
    return {
        "type": "bind" if is_bind else "volume",
        "source": os.path.abspath(os.path.expanduser(source)) if is_bind else source,
        "target": places[-1],
        "read_only": mode.lower() == "ro",
    }


def task_for(options: Namespace, has_terminal: bool) -> dict[str, Any]:
    """The options of docker_gpu_sandbox that say the same."""
    lease = {key: vars(options)[key] for key in ("targets", "tag", "count", "purpose", "wait")}
    if options.wait and not (options.targets or options.tag):
        raise BenchleaseError("usage", "only a lease can be waited for", "Add --lease TARGET or --tag TAG.")
    return {
        **{theirs: vars(options)[ours] for ours, theirs in RENAMED.items()},
        "name": options.name or f"sandbox-{os.urandom(4).hex()}",
        "lease": {**lease, "timeout": options.timeout and f"{options.timeout}s"}
        if options.targets or options.tag
        else None,
        "command": options.command or None,
        "entrypoint": None if options.entrypoint is None else [options.entrypoint],
        "env": variables_in(["TERM"] * has_terminal + options.env),
        "mounts": list(map(mount_in, options.volume)),
        "policy": {
            "read_only": options.allow_read,
            "read_write": options.allow_write,
            "read_image": options.read_image,
        },
        "interactive": options.interactive or not options.detach,
        "tty": has_terminal,
    }


def _for_driver(engine: Engine, task: dict[str, Any]) -> dict[str, Any]:
    """With the defaults, and the way to the daemon that the engine's command uses."""
    libraries.add_to_path()
    unset = dict.fromkeys(("tls_hostname", "ca_path", "client_cert", "client_key"))
    verifies = output.is_set("DOCKER_TLS_VERIFY")
    tls = {"tls": verifies or output.is_set("DOCKER_TLS"), "validate_certs": verifies or None, **unset}
    version = os.environ.get("DOCKER_API_VERSION") or "auto"
    daemon = {"docker_host": engine.host(), "api_version": version, "timeout": DAEMON_SECONDS, "use_ssh_client": True}
    return {**task_options.with_defaults(task), **tls, **daemon}


def _run(options: Namespace, _: Connection) -> int:
    has_terminal = options.tty or not (options.no_tty or options.detach or not (os.isatty(0) and os.isatty(1)))
    engine = Engine()
    task = _for_driver(engine, task_for(options, has_terminal))
    from ..sandbox.driver import attached, daemon

    for number in (signal.SIGTERM, signal.SIGHUP):  # So that what has been made is removed.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with daemon.connected(task) as client:
        job = attached.Attached(client, task, not options.name, output.note)
        job.request.is_attached = not options.detach
        if not task["lease"] and (parent := os.environ.get("BENCHLEASE_CGROUP_PARENT")):
            job.request.put_under(parent)
        sandbox = job.create()
        with Undo(lambda: job.remove(sandbox)):
            if options.detach:
                job.start_detached(sandbox)
                output.result(options, {"name": sandbox.name}, lambda _: output.say(sandbox.name))
                return 0
            status = _attach(options, engine, job, sandbox, passes_input=os.isatty(0) or not has_terminal)
        job.remove(sandbox)
    return status


def _attach(options: Namespace, engine: Engine, job: Attached, sandbox: Sandbox, passes_input: bool) -> int:
    """Start it, and return its status."""
    is_over = threading.Event()

    def tell_warnings() -> None:
        while not (is_over.wait(VERDICT_PAUSE) or job.tell_warnings(sandbox)):
            pass

    command = [engine.program, "start", "--attach", *["--interactive"] * passes_input, sandbox.id]
    watcher = threading.Thread(target=tell_warnings, daemon=True)
    status = runner.run(Child(Launch(command, options.json)), procfs.initial_environment(), watcher.start)
    is_over.set()
    try:
        job.tell_warnings(sandbox)
        if status:
            job.explain_failure(sandbox)
    except BenchleaseError as error:
        if options.json or error.code == "busy" or status != REFUSED:  # Or else the supervisor has said it all.
            error.report(options.json)
        return CANNOT_RUN.get(error.code, 75 if error.code == "busy" else REFUSED)
    return status if status >= 0 else 128 - status


def _rm(options: Namespace, _: Connection) -> None:
    engine = Engine()
    names = [engine.find(name).name for name in options.names]  # A typo removes nothing.
    tasks = [_for_driver(engine, {"name": name, "state": "absent"}) for name in names]
    from ..sandbox.driver.converge import converge

    for task in tasks:
        for warning in converge(task, check_mode=False)["warnings"]:
            output.note(warning)
    output.result(options, {"removed": names}, lambda _: output.note(f"removed {', '.join(names)}"))


ACTIONS: Actions = {"sandbox run": _run, "sandbox rm": _rm}
