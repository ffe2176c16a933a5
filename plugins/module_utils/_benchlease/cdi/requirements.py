"""What a set of devices requires of a container: nodes, mounts and groups."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from . import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .document import Place
    from .policy import Policy
    from .registry import Registry
    from .spec import Edits, Spec

NOT_ENFORCED = ("hooks", "env", "intelRdt", "netDevices")


class Need:
    """A path in the container. `entry` is what the spec says of it, and the only place with its host path."""

    def __init__(self, path: str, access: str, place: Place, entry: dict[str, Any]) -> None:
        self.path = path
        self.access = access
        self.place = place
        self.entry = entry

    @property
    def host_path(self) -> str:
        return str(self.entry.get("hostPath") or self.path)

    @property
    def numbers(self) -> tuple[int, int] | None:
        """A node's major and minor, if the spec has them. The daemon then doesn't look at the host's node."""
        return (self.entry["major"], self.entry.get("minor", 0)) if self.entry.get("major") else None

    def staleness(self, seen_at: str) -> str | None:
        """How what is at `seen_at` differs from the spec's word. Raises PermissionError if there is no telling."""
        try:
            device = os.stat(seen_at).st_rdev
        except PermissionError:
            raise
        except (OSError, ValueError):
            return "it doesn't exist"
        found = os.major(device), os.minor(device)
        if self.numbers and found != self.numbers:
            return "it is device {}:{}, and the spec says {}:{}".format(*found, *self.numbers)
        return None


class Requirements:
    def __init__(self, registry: Registry, device_ids: list[str], policy: Policy) -> None:
        self.nodes: dict[str, Need] = {}
        self.mounts: dict[str, Need] = {}
        self.gids: dict[int, str] = {}  # With the file that asks for each.
        self.specs: list[Spec] = []
        self.ignored: list[dict[str, object]] = []
        for device_id in device_ids:
            spec = registry.spec_of(device_id)
            if spec not in self.specs:
                self.specs.append(spec)
                self._add(spec.edits, spec.place(None, "containerEdits"))
            self._add(spec.devices[device_id], spec.place(device_id, "containerEdits"))
        for mount in self.mounts.values():
            if mount.access == "rw":
                _settle_writable(mount, policy, os.path.isdir(mount.host_path if registry.on_host else mount.path))
        for path in sorted(self.nodes.keys() & self.mounts.keys()):
            if ("w" in self.nodes[path].access) != ("w" in self.mounts[path].access):
                raise _disagreement(self.nodes[path], self.mounts[path])
        if policy.read_only or policy.read_write:
            for need in self.nodes_and_mounts():
                _refuse_contradiction(need, policy)

    def nodes_and_mounts(self) -> list[Need]:
        return [*self.nodes.values(), *self.mounts.values()]

    def _add(self, edits: Edits, place: Place) -> None:
        for index, node in enumerate(edits.get("deviceNodes", ())):
            permissions = node.get("permissions") or "rwm"
            access = "".join(letter for letter in "rw" if letter in permissions) or "none"
            _record(self.nodes, node["path"], access, place.below("deviceNodes", index), node)
        for index, mount in enumerate(edits.get("mounts", ())):
            # As in mount(8), the last word counts.
            modes = [option for option in mount.get("options", ()) if option in ("ro", "rw")]
            _record(
                self.mounts, mount["containerPath"], modes[-1] if modes else "ro", place.below("mounts", index), mount
            )
        self.gids.update((gid, place.file) for gid in edits.get("additionalGids", ()) if gid)
        self.ignored += [
            {"file": place.file, "field": key, "value": edits[key]} for key in NOT_ENFORCED if edits.get(key)
        ]


def _record(needs: dict[str, Need], path: str, access: str, place: Place, entry: dict[str, Any]) -> None:
    path = paths.normal(path, place)
    paths.refuse_too_broad(path, place)
    paths.refuse_exposure(path, place)
    need, earlier = Need(path, access, place, entry), needs.get(path)
    if earlier and earlier.access != access:
        raise _disagreement(earlier, need)
    needs[path] = need


def _disagreement(one: Need, other: Need) -> BenchleaseError:
    return BenchleaseError(
        "access_conflict",
        f"{one.path} is asked for as {one.access} by {one.place} and as {other.access} by {other.place}",
        "Make the specs agree, or select only one of the devices.",
    )


def _settle_writable(mount: Need, policy: Policy, is_directory: bool) -> None:
    read_only = f"add {mount.path} to policy.accept_read_only"
    if mount.path in policy.accept_read_only:
        mount.access = "ro"
    elif is_directory:
        raise BenchleaseError(
            "writable_directory",
            f"{mount.place} mounts the directory {mount.path} writable",
            f"No option makes it writable. To take it read-only, {read_only}.",
        )
    elif mount.path not in (*policy.read_write, *policy.read_only):
        raise BenchleaseError(
            "writable_file",
            f"{mount.place} mounts the file {mount.path} writable",
            f"To allow that, add it to policy.read_write. To take it read-only, {read_only}.",
        )


def _refuse_contradiction(need: Need, policy: Policy) -> None:
    if "w" in need.access:
        clashes = [f"policy.read_only has {path}" for path in policy.read_only if path == need.path]
    else:
        clashes = [f"policy.read_write has {path}" for path in policy.read_write if paths.is_within(need.path, path)]
    if clashes:
        raise BenchleaseError(
            "policy_conflict",
            f"{need.place} gives {need.path} the access {need.access}, but {clashes[0]}",
            "Take that path out of the policy. For a mount that should be read-only, use policy.accept_read_only.",
        )
