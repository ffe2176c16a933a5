"""From a target's CDI IDs to their own nodes on this host, without those that different GPUs share."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import libraries
from ..cdi.names import TARGET_KIND
from ..config import vendors
from ..config.locations import CDI_SPEC
from ..errors import BenchleaseError
from ..kernel import files, procfs
from ..rules.targets import Gpu
from . import engine_settings

if TYPE_CHECKING:
    from ..cdi.registry import Registry
    from ..cdi.spec import Spec
    from ..config.stored import Config


def ids_in(config: Config) -> list[str]:
    return sorted({gpu for target in config["targets"].values() for gpu in target["cdi"]})


class _Kind:
    """All the devices of one vendor and class, such as amd.com/gpu."""

    def __init__(self, registry: Registry, kind: str) -> None:
        ids = [name for name in registry.available() if name.startswith(f"{kind}=")]
        self._rows = {name: _rows(registry.spec_of(name), name) for name in sorted(ids, key=_by_index)}
        self._sets = {name: frozenset(row[0] for row in rows) for name, rows in self._rows.items()}
        # Aliases have the same nodes, and a name such as `all` has those of several.
        single: list[frozenset[str]] = []
        for nodes in sorted(set(self._sets.values()), key=len):
            single += [nodes] if nodes and not any(map(nodes.issuperset, single)) else []
        uses = Counter(path for nodes in single for path in nodes)
        self._shared = {path for path in uses if uses[path] > 1 and not vendors.CARD_NODE.fullmatch(path)}
        counted = vendors.COUNTED_BY.get(kind.partition("/")[0])
        paths = dict.fromkeys(row[0] for rows in self._rows.values() for row in rows)
        self._cards = list(filter(counted.fullmatch, paths)) if counted else []
        names = ((nodes, name.partition("=")[2]) for name, nodes in self._sets.items())
        self._instances = {nodes: name for nodes, name in names if name.startswith(vendors.MIG_PREFIX)}

    def gpu(self, device_id: str, file: str) -> Gpu:
        if not (rows := self._rows[device_id]):
            raise BenchleaseError(
                "invalid_config",
                f"{device_id} has no device node of its own in {file}, so a lease on it would guard nothing",
                "Name the nodes under the target's `devices` instead.",
            )
        own = _from_rows([row for row in rows if row[0] not in self._shared] or rows)
        return replace(own, cards=self._cards, instance=self._instances.get(self._sets[device_id], ""))


def _by_index(device_id: str) -> tuple[bool, list[int]]:
    """Names such as 0 and 1:2 come first, in their order."""
    parts = device_id.partition("=")[2].split(":")
    return (False, list(map(int, parts))) if all(map(str.isdecimal, parts)) else (True, [])


def _rows(spec: Spec, device_id: str) -> list[tuple[str, bool, int, int]]:
    """Of the device's nodes, without those that the whole spec has."""
    shared = {node["path"] for node in spec.edits.get("deviceNodes", ())}
    nodes = [node for node in spec.devices[device_id].get("deviceNodes", ()) if node["path"] not in shared]
    return [(n.get("hostPath") or n["path"], n.get("type") == "b", n.get("major", 0), n.get("minor", 0)) for n in nodes]


def _from_rows(rows: list[tuple[str, bool, int, int]]) -> Gpu:
    return Gpu({path: (is_block, major, minor) if major else None for path, is_block, major, minor in rows})


def _registry() -> Registry:
    libraries.add_to_path()
    from ..cdi.registry import Registry  # It needs PyYAML, which a bench without GPUs may lack.

    return Registry([{"path": path, "source": path} for path in engine_settings.spec_dirs()], on_host=True)


def resolve(device_ids: list[str], registry: Registry | None = None) -> dict[str, Gpu]:
    found, kinds = {}, dict[str, _Kind]()
    for device_id in device_ids:
        try:
            registry = registry or _registry()
            file, kind = registry.spec_of(device_id).file, device_id.partition("=")[0]
            kinds[kind] = kinds.get(kind) or _Kind(registry, kind)
            found[device_id] = kinds[kind].gpu(device_id, file)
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
    directories = filter(os.path.isdir, engine_settings.spec_dirs())
    paths = (f"{directory}/{name}" for directory in directories for name in sorted(os.listdir(directory)))
    return [path for path in paths if os.path.basename(path) != os.path.basename(CDI_SPEC)]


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
