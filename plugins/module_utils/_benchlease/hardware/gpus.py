"""From a target's CDI IDs to their own nodes on this host, without those that the whole spec shares."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import libraries
from ..cdi.names import TARGET_KIND
from ..cdi.paths import DEFAULT_SPEC_DIRS
from ..config.locations import CDI_SPEC
from ..errors import BenchleaseError
from ..kernel import files, procfs
from ..rules.targets import Gpu

if TYPE_CHECKING:
    from ..cdi.registry import Registry
    from ..cdi.spec import Spec
    from ..config.stored import Config


def ids_in(config: Config) -> list[str]:
    return sorted({gpu for target in config["targets"].values() for gpu in target["cdi"]})


def _gpu(spec: Spec, device_id: str) -> Gpu:
    shared = {node["path"] for node in spec.edits.get("deviceNodes", ())}
    nodes = [node for node in spec.devices[device_id].get("deviceNodes", ()) if node["path"] not in shared]
    if not nodes:
        raise BenchleaseError(
            "invalid_config",
            f"{device_id} has no device node of its own in {spec.file}, so a lease on it would guard nothing",
            "Name the nodes under the target's `devices` instead.",
        )
    rows = [(n.get("hostPath") or n["path"], n.get("type") == "b", n.get("major", 0), n.get("minor", 0)) for n in nodes]
    return _from_rows(rows)


def _from_rows(rows: list[tuple[str, bool, int, int]]) -> Gpu:
    return Gpu({path: (is_block, major, minor) if major else None for path, is_block, major, minor in rows})


def _registry() -> Registry:
    libraries.add_to_path()
    from ..cdi.registry import Registry  # It needs PyYAML, which a bench without GPUs may lack.

    return Registry([{"path": path, "source": path} for path in DEFAULT_SPEC_DIRS], on_host=True)


def resolve(device_ids: list[str], registry: Registry | None = None) -> dict[str, Gpu]:
    found = {}
    for device_id in device_ids:
        try:
            registry = registry or _registry()
            found[device_id] = _gpu(registry.spec_of(device_id), device_id)
        except (BenchleaseError, ImportError) as error:
            found[device_id] = Gpu({}, BenchleaseError.of(error).copy())
    return found


def available() -> dict[str, Gpu] | None:
    """Every ID of the vendors' specs. None where there are specs, and no PyYAML to read them."""
    if not _spec_files():
        return {}
    try:
        registry = _registry()
    except ImportError:
        return None
    return resolve([name for name in registry.available() if not name.startswith(f"{TARGET_KIND}=")], registry)


def _spec_files() -> list[str]:
    directories = filter(os.path.isdir, DEFAULT_SPEC_DIRS)
    paths = (f"{directory}/{name}" for directory in directories for name in sorted(os.listdir(directory)))
    return [path for path in paths if path != CDI_SPEC]


class KnownGpus:
    """Specs are read only when they have changed. While one is missing, as at boot, its last nodes stay guarded."""

    def __init__(self, state_directory: str) -> None:
        self._path = f"{state_directory}/cdi-cache.json"
        self._known_for: object = None
        self._known: dict[str, Gpu] = {}
        with suppress(OSError, ValueError, LookupError, TypeError):
            self._known = {name: _from_rows(x["nodes"]) for name, x in json.loads(procfs.read(self._path))[1].items()}

    def of(self, device_ids: list[str]) -> Mapping[str, Gpu]:
        if not device_ids:
            return {}
        stamps = device_ids, [(path, files.stamp(path)) for path in _spec_files()]
        if stamps != self._known_for or any(
            x.error and x.error.code == "missing_dependency" for x in self._known.values()
        ):
            self._known_for, earlier = stamps, self._known
            self._known = {
                n: replace(x, nodes=x.nodes or earlier.get(n, x).nodes) for n, x in resolve(device_ids).items()
            }
            self._save()
        return self._known

    def _save(self) -> None:
        rows = {
            name: {"nodes": [[path, *(node or (False, 0, 0))] for path, node in gpu.nodes.items()]}
            for name, gpu in self._known.items()
        }
        with suppress(OSError):  # A full disk mustn't keep the guard from being set.
            files.write_atomically(self._path, json.dumps(["", rows]).encode())
