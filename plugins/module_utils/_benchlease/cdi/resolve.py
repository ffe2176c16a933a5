"""The answer of `cdi_resolve`."""

from __future__ import annotations

import os
from typing import Any

from .context import Context
from .paths import DEFAULT_SPEC_DIRS
from .policy import Policy
from .registry import Registry, how_to_generate
from .requirements import Need, Requirements


def resolve(options: dict[str, Any]) -> dict[str, object]:
    on_host = not options.get("context")
    if on_host:
        directories = DEFAULT_SPEC_DIRS if options.get("spec_dirs") is None else options["spec_dirs"]
        spec_dirs = [{"path": os.path.abspath(path), "source": path} for path in directories]
        context = Context("host", options.get("cdi_devices") or [], spec_dirs)
    else:
        context = Context.load(options["context"])
    registry = Registry(context.spec_dirs, on_host)
    needs = Requirements(registry, context.selected_devices, Policy(options.get("policy")))
    stale = _stale(needs) if on_host else []
    return {
        "device_nodes": _listed(needs.nodes),
        "mounts": _listed(needs.mounts),
        "additional_gids": sorted(needs.gids),
        "specs": [spec.file for spec in needs.specs],
        "skipped_specs": registry.skipped,
        "ignored": needs.ignored,
        "stale": stale,
        "available": registry.available(),
        "warnings": _stale_warnings(stale),
    }


def _listed(needs: dict[str, Need]) -> list[dict[str, str]]:
    return [{"path": path, "access": needs[path].access} for path in sorted(needs)]


def _stale(needs: Requirements) -> list[dict[str, str]]:
    # A source such as "tmpfs" isn't a path.
    on_disk = [need for need in needs.nodes_and_mounts() if need.host_path.startswith("/")]
    return [
        {"file": need.place.file, "host_path": need.host_path, "reason": reason}
        for need in on_disk
        if (reason := _staleness(need))
    ]


def _stale_warnings(stale: list[dict[str, str]]) -> list[str]:
    one_for_each_file = {entry["file"]: entry for entry in reversed(stale)}
    return [
        f"{file} is stale, perhaps from an older driver ({entry['host_path']}: {entry['reason']}). "
        f"Generate it again {how_to_generate(file)}"
        for file, entry in one_for_each_file.items()
    ]


def _staleness(need: Need) -> str | None:
    try:
        return need.staleness(need.host_path)
    except PermissionError:
        return None
