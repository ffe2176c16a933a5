"""Run one command in a sandbox through its daemon, and collect what it prints."""

from __future__ import annotations

import json
import os
import time
from typing import TYPE_CHECKING, Any

from ...cdi.paths import SUPERVISOR
from ...errors import BenchleaseError
from ..record import exec_config, missing
from . import daemon, options, transfer

if TYPE_CHECKING:
    from ..plan import Visit


def execute(given: dict[str, Any]) -> dict[str, object]:
    command = options.words(given["argv"] or given["command"])
    if not command:
        raise options.invalid("the command is empty", "Set `command` or `argv`.")
    visit: Visit = {
        "command": command,
        "environment": options.texts("env", given["env"]),
        "directory": given["chdir"],
        "error_prefix": os.urandom(16).hex(),  # The command never sees this, so it can't feign a refusal.
    }
    if given["stdin"] is not None:
        visit["stdin"] = f"{SUPERVISOR}/stdin-{os.urandom(8).hex()}"
    tails = {transfer.STDOUT: transfer.Tail(), transfer.STDERR: transfer.Tail()}

    with daemon.connected(given) as client:
        sandbox = daemon.find(client, given["name"])
        if not sandbox:
            raise missing(given["name"])
        config = exec_config(*sandbox.visit(visit))
        if "stdin" in visit:
            # As a file, since a stream over TLS or ssh can't be ended while its answer is still read.
            text = given["stdin"] + "\n" * given["stdin_add_newline"]
            transfer.to_supervisor(client, sandbox.id, {visit["stdin"]: text.encode(errors="surrogateescape")})
        process = client.call("POST", f"/containers/{sandbox.id}/exec", config)["Id"]
        for stream, chunk in transfer.run_exec(client, process):
            tails.get(stream, tails[transfer.STDERR]).add(chunk)
        while (state := client.call("GET", f"/exec/{process}/json"))[
            "Running"
        ]:  # It may have closed its streams and gone on.
            time.sleep(0.02)
        status = state["ExitCode"]

    stdout, stderr = (tail.text().rstrip("\r\n" if given["strip_empty_ends"] else "") for tail in tails.values())
    if stdout.startswith(visit["error_prefix"]):
        raise BenchleaseError(**json.loads(stdout.removeprefix(visit["error_prefix"])))
    is_cut = any(tail.is_cut for tail in tails.values())
    result = {"changed": True, "rc": status, "stdout": stdout, "stderr": stderr, "truncated": is_cut}
    if status != 0:
        error = BenchleaseError("workload_failed", f"{command[0]} exited {status} in {sandbox.name}", "See `stderr`.")
        result.update(error.as_dict(), failed=True)
    return result
