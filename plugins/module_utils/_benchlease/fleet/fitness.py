"""What each host offers, from its result of `lease_info`."""

from __future__ import annotations

from typing import Any

from . import overview

CHECKS = {"CGROUP V2": "cgroup v2", "BPF": "bpf", "LANDLOCK": "landlock", "DOCKER": "docker daemon", "CDI": "cdi"}
COLUMNS = ("BENCH", "LEASES", "SANDBOXES", *CHECKS, "TARGETS")
NEEDED = (("systemd", "cgroup v2", "bpf"), ("landlock", "docker daemon"))


def report(results: dict[str, dict[str, Any]]) -> tuple[list[list[object]], list[str]]:
    """The table's rows, and a line for each thing that is lacking."""
    rows: list[list[object]] = []
    notes = []
    for bench, result in zip(overview.of_tasks(results), results.values()):
        host, checks = bench["host"], {check["name"]: check for check in result.get("health", ())}
        if not checks:
            word, cause = overview.trouble(bench) or ("", "")
            rows.append([host, word, *[""] * (len(COLUMNS) - 2)])
            notes.append(f"{host}: {cause}")
            continue
        lacking = {name: checks[name] for name in ("systemd", *CHECKS.values()) if checks[name]["state"] != "ok"}
        verdicts = ["unfit" if lacking.keys() & set(needed) else "fit" for needed in NEEDED]
        details = ["no" if name in lacking else checks[name]["detail"] for name in CHECKS.values()]
        rows.append([host, *verdicts, *details, len(result["suggested_targets"])])
        notes += [f"{host}: {name}: {check['detail']}. {check['fix']}" for name, check in lacking.items()]
    return rows, notes
