"""From a target's CDI IDs to their own nodes on this host, without those that the whole spec shares."""

from __future__ import annotations

import json
import os

from ..cdi.names import TARGET_KIND
from ..cdi.paths import DEFAULT_SPEC_DIRS
from ..errors import BenchleaseError
from ..kernel import procfs
from .locations import CDI_SPEC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..cdi.registry import Registry
    from ..cdi.spec import Spec
    from .config import Config

    # By ID: `nodes`, each with its path, whether it is a block device, and the spec's numbers; and `error`.
    Resolved = dict[str, dict[str, Any]]


def ids_in(config: Config) -> list[str]:
    return sorted({gpu for target in config["targets"].values() for gpu in target["cdi"]})


def _own_nodes(spec: Spec, device_id: str) -> list[list[object]]:
    shared = {node["path"] for node in spec.edits.get("deviceNodes", ())}
    nodes = [node for node in spec.devices[device_id].get("deviceNodes", ()) if node["path"] not in shared]
    if not nodes:
        raise BenchleaseError(
            "invalid_config",
            f"{device_id} has no device node of its own in {spec.file}, so a lease on it would guard nothing",
            "Name the nodes under the target's `devices` instead.",
        )
    return [[n.get("hostPath") or n["path"], n.get("type") == "b", n.get("major", 0), n.get("minor", 0)] for n in nodes]


def _registry() -> Registry:
    from .. import libraries

    libraries.add_to_path()
    from ..cdi.registry import Registry

    return Registry([{"path": path, "source": path} for path in DEFAULT_SPEC_DIRS], on_host=True)


def resolve(device_ids: list[str], registry: Registry | None = None) -> Resolved:
    found: Resolved = {}
    for device_id in device_ids:
        try:
            registry = registry or _registry()
            found[device_id] = {"nodes": _own_nodes(registry.spec_of(device_id), device_id), "error": None}
        except (BenchleaseError, ImportError) as error:
            found[device_id] = {"nodes": [], "error": BenchleaseError.of(error).as_dict()}
    return found


def available() -> Resolved | None:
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
    return [path for path in paths if not path.startswith(CDI_SPEC)]


def _fingerprint(device_ids: list[str]) -> str:
    files = []
    for path in _spec_files():
        try:
            files.append((path, (status := os.stat(path)).st_ino, status.st_size, status.st_ctime_ns))
        except OSError:
            continue
    return repr((device_ids, files))


def remembered(device_ids: list[str], state_directory: str) -> Resolved:
    """Specs are read only when they have changed. While one is missing, as at boot, its last nodes stay guarded."""
    if not device_ids:
        return {}
    path, fingerprint = f"{state_directory}/cdi-cache.json", _fingerprint(device_ids)
    try:
        known_for, known = json.loads(procfs.read(path))
    except (OSError, ValueError):
        known_for, known = "", {}
    errors = [found["error"]["code"] for found in known.values() if found["error"]]
    if known_for == fingerprint and "missing_dependency" not in errors:
        return dict(known)
    resolved = resolve(device_ids)
    for device_id, found in resolved.items():
        found["nodes"] = found["nodes"] or known.get(device_id, found)["nodes"]
    try:
        with open(f"{path}.draft", "w", encoding="utf-8") as file:
            json.dump([fingerprint, resolved], file)
        os.rename(f"{path}.draft", path)
    except OSError:  # A full disk mustn't keep the guard from being set.
        pass
    return resolved
