"""One spec file: read it, and apply the rules by which the daemon accepts or voids it."""

from __future__ import annotations

from . import document, files, names, schema
from .document import DocumentError, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Edits = dict[str, Any]

MAX_MEBIBYTES = 4
VERSIONS = ("0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0", "0.8.0", "1.0.0", "1.1.0")
HOOK_NAMES = ("prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop")


class Spec:
    def __init__(self, file: str, data: bytes, version: str, edits: Edits) -> None:
        self.file = file
        self.version = version
        self.edits = edits
        self.devices: dict[str, Edits] = {}
        self.indexes: dict[str, int] = {}
        self._data = data

    def place(self, device_id: str | None, *path: str | int) -> Place:
        """Of a field in a device, or at the top level."""
        within = ("devices", self.indexes[device_id]) if device_id else ()
        return Place(self.file, self._data, (*within, *path))


def load(path: str, shown_as: str) -> Spec:
    """Raises a ValueError that says where and why the file is void."""
    data = files.read(path, MAX_MEBIBYTES)
    try:
        content = document.parse(data)
        if content is None:
            raise ValueError("it is empty")
        return _validate(schema.SPEC(content), shown_as, data)
    except DocumentError as error:
        place = f"line {error.line}" if error.line else Place(shown_as, data, tuple(error.path)).in_file()
        raise ValueError(f"{place}: {error.problem}") from None


def _needs(version: str, least: str, *path: str | int) -> None:
    if version < least:  # The versions sort as text.
        raise DocumentError(f"this needs cdiVersion {least}, and the file declares {version}", *path)


def _validate(fields: dict[str, Any], file: str, data: bytes) -> Spec:
    version, kind = fields.get("cdiVersion", "").removeprefix("v"), fields.get("kind", "")
    if version not in VERSIONS:
        raise DocumentError(f"{version!r} isn't one of {', '.join(VERSIONS)}", "cdiVersion")
    if not names.KIND.fullmatch(kind):
        raise DocumentError(f"{kind!r} isn't vendor/class, each starting with a letter", "kind")
    if "." in kind.partition("/")[2]:
        _needs(version, "0.6.0", "kind")
    if not fields.get("devices"):
        raise DocumentError("there are no devices", "devices")
    spec = Spec(file, data, version, _edits_of(fields, version))
    for index, device in enumerate(fields["devices"]):
        try:
            _add_device(spec, kind, device)
        except DocumentError as error:
            error.path[:0] = "devices", index
            raise
    return spec


def _add_device(spec: Spec, kind: str, device: dict[str, Any]) -> None:
    name = device.get("name", "")
    if not names.NAME.fullmatch(name):
        raise DocumentError(f"{name!r} must start and end with a letter or digit, and may hold _-.:", "name")
    if name[0].isdigit():
        _needs(spec.version, "0.5.0", "name")
    device_id = f"{kind}={name}"
    if device_id in spec.devices:
        raise DocumentError(f"the device {name} is repeated", "name")
    spec.indexes[device_id] = len(spec.devices)
    edits = spec.devices[device_id] = _edits_of(device, spec.version)
    if not any(edits.values()) and "intelRdt" not in edits:
        raise DocumentError("a device needs at least one edit", "containerEdits")


def _edits_of(owner: dict[str, Any], version: str) -> Edits:
    if owner.get("annotations"):
        _needs(version, "0.6.0", "annotations")
    edits: Edits = owner.get("containerEdits", {})
    for key, value in edits.items():
        try:
            CHECKS[key](value, version)
        except DocumentError as error:
            error.path[:0] = "containerEdits", key
            raise
    return edits


def _require(item: dict[str, Any], index: int, *keys: str) -> None:
    for key in keys:
        if not item.get(key):
            raise DocumentError("this is missing or empty", index, key)


def _check_env(entries: list[str], _version: str, *path: str | int) -> None:
    for index, entry in enumerate(entries):
        if entry.find("=") < 1:
            raise DocumentError("expected NAME=value", *path, index)


def _check_nodes(nodes: list[dict[str, Any]], version: str) -> None:
    for index, node in enumerate(nodes):
        _require(node, index, "path")
        if node.get("hostPath"):
            _needs(version, "0.5.0", index, "hostPath")
        if node.get("type", "") not in ("", "b", "c", "u", "p"):
            raise DocumentError(f"{node['type']!r} isn't b, c, u or p", index, "type")
        if node.get("permissions", "").strip("rwm") and node["permissions"] != "none":
            raise DocumentError(f"{node['permissions']!r} isn't letters of rwm, or none", index, "permissions")


def _check_mounts(mounts: list[dict[str, Any]], version: str) -> None:
    for index, mount in enumerate(mounts):
        _require(mount, index, "hostPath", "containerPath")
        if mount.get("type"):
            _needs(version, "0.4.0", index, "type")


def _check_hooks(hooks: list[dict[str, Any]], version: str) -> None:
    for index, hook in enumerate(hooks):
        if hook.get("hookName") not in HOOK_NAMES:
            raise DocumentError(f"expected one of {', '.join(HOOK_NAMES)}", index, "hookName")
        _require(hook, index, "path")
        _check_env(hook.get("env", []), version, index, "env")


def _check_net_devices(devices: list[dict[str, Any]], version: str) -> None:
    seen = set()
    for index, device in enumerate(devices):
        _needs(version, "1.1.0")
        _require(device, index, "hostInterfaceName", "name")
        for key, name in device.items():
            if (key, name) in seen:
                raise DocumentError(f"{name} is repeated", index, key)
            seen.add((key, name))


def _check_rdt(rdt: dict[str, Any], version: str) -> None:
    _needs(version, "0.7.0")
    for key in rdt:
        if key in ("schemata", "enableMonitoring"):
            _needs(version, "1.1.0", key)
        if key in ("enableCMT", "enableMBM") and version >= "1.1.0":
            raise DocumentError("cdiVersion 1.1.0 has enableMonitoring instead", key)
    clos = rdt.get("closID", "")
    if clos != "/" and (len(clos) >= 4096 or clos in (".", "..") or "/" in clos or "\n" in clos):
        raise DocumentError("expected a file name", "closID")


def _check_gids(gids: list[int], version: str) -> None:
    if gids:
        _needs(version, "0.7.0")


CHECKS: dict[str, Any] = {
    "env": _check_env,
    "deviceNodes": _check_nodes,
    "mounts": _check_mounts,
    "hooks": _check_hooks,
    "netDevices": _check_net_devices,
    "intelRdt": _check_rdt,
    "additionalGids": _check_gids,
}
