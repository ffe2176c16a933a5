"""The everyday container options: from community.docker's spellings to the daemon's, each in one order."""

from __future__ import annotations

import re
import shlex
from typing import Any

from ...cdi import paths
from ...errors import BenchleaseError
from ..plan import RUN_DIRECTORIES
from ..record import is_runtime_volume

# The daemon would copy the mode of the image's directory, which shuts out any user but root.
TMPFS_MODE = "1777"
QUOTE_IT = "Put the value in quotes, so that YAML leaves it as it is."
MAX_PORT = 65535


def invalid(msg: str, hint: str) -> BenchleaseError:
    return BenchleaseError("invalid_option", msg, hint)


def texts(option: str, given: dict[str, object] | None) -> dict[str, str]:
    checked = {}
    for name, value in (given or {}).items():
        if not isinstance(value, str):
            raise invalid(f"{option}.{name} isn't text", QUOTE_IT)
        if not name or "=" in name or "\0" in name + value:
            # What follows an = may be a secret.
            shown = "".join(name.partition("=")[:2])
            raise invalid(f"{option} has the unusable entry {shown!r}", "A name has no =, and nothing has a NUL.")
        checked[name] = value
    return checked


def words(command: object) -> list[str] | None:
    if command is None:
        return None
    if isinstance(command, dict):
        raise invalid("YAML read command as a mapping, because of a colon", QUOTE_IT)
    given = command if isinstance(command, list) else [command]
    if not all(type(word) in (str, int, float) for word in given):
        raise invalid(f"YAML read a word of command as something other than text: {command!r}", QUOTE_IT)
    try:
        return [str(word) for word in command] if isinstance(command, list) else shlex.split(str(command))
    except ValueError as error:
        raise invalid(f"command can't be split into words: {error}", "Give it as a list.") from None


def _target(path: str, option: str, is_tmpfs: bool) -> str:
    target = paths.normal(path, option)
    if not (is_tmpfs and target in RUN_DIRECTORIES):
        paths.refuse_exposure(target, option)
        paths.refuse_too_broad(target, option)
    return target


def _mount(given: dict[str, Any]) -> dict[str, Any]:
    is_tmpfs, source = given["type"] == "tmpfs", given["source"] or ""
    target = _target(given["target"], "mounts", is_tmpfs)
    if is_runtime_volume(source):
        raise BenchleaseError("policy_conflict", f"mounts: {source} holds the supervisor's files", "Leave it out.")
    mount = {"Type": given["type"], "Source": source, "Target": target, "ReadOnly": given["read_only"]}
    if is_tmpfs:
        mode = given["tmpfs_mode"] or TMPFS_MODE
        if not (isinstance(mode, str) and re.fullmatch("[0-7]{1,5}", mode)):
            raise invalid(f"mounts: the tmpfs_mode of {target} isn't octal text", QUOTE_IT)
        mount["TmpfsOptions"] = {"Mode": int(mode, 8), "SizeBytes": given["tmpfs_size"] or 0}
    elif given["tmpfs_mode"] or given["tmpfs_size"]:
        raise invalid(f"mounts: {target} has options of a tmpfs, but is a {given['type']}", "Set its type to tmpfs.")
    return mount


def mounts(given: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(map(_mount, given), key=lambda mount: str(mount["Target"]))


def tmpfs(given: list[str]) -> dict[str, str]:
    """Each is PATH or PATH:OPTIONS."""
    found: dict[str, str] = {}
    for path, _, listed in (entry.strip().partition(":") for entry in given):
        target, settings = _target(path, "tmpfs", is_tmpfs=True), [part.strip() for part in listed.split(",") if part]
        if target in found:
            raise invalid(f"tmpfs has {target} twice", "Keep one. With commas in its options, write tmpfs as a list.")
        has_mode = any(setting.startswith("mode=") for setting in settings)
        found[target] = ",".join(settings if has_mode else [*settings, f"mode={TMPFS_MODE}"])
    return dict(sorted(found.items()))


def ulimits(given: list[str]) -> list[dict[str, Any]]:
    """Each is NAME:SOFT[:HARD], or NAME=SOFT[:HARD] as for the docker command."""
    found = {}
    for entry in given:
        parts = re.fullmatch(r"([a-z]+)[:=](-1|\d{1,18})(?::(-1|\d{1,18}))?", entry.strip().lower())
        if not parts or parts[1] in found:
            problem = "repeats a limit" if parts else "isn't a limit"
            raise invalid(f"ulimits: {entry!r} {problem}", "Write each once, as nofile:1024:4096; -1 means unlimited.")
        found[parts[1]] = {"Name": parts[1], "Soft": int(parts[2]), "Hard": int(parts[3] or parts[2])}
    return [found[name] for name in sorted(found)]


def port_bindings(given: list[object], network_mode: str) -> dict[str, Any]:
    ports = set()
    for entry in given:
        if not isinstance(entry, str):
            raise invalid(f"published_ports has the number {entry}, which is what YAML makes of 22:22 too", QUOTE_IT)
        ports.add(entry.strip().lower())
    if ports and network_mode.partition(":")[0] in ("none", "host", "container"):
        raise invalid(f"published_ports has no effect with network_mode: {network_mode}", "Set network_mode: bridge.")
    hint = "Write it as [[ADDRESS:]HOST_PORT:]PORT[/udp], with an address and not a host's name."
    for port in ports:
        if any(int(number) > MAX_PORT for number in re.findall(r"\d+", port)):
            raise invalid(f"published_ports: {port} has a number above {MAX_PORT}", hint)
    if not ports:
        return {}
    from docker.utils import convert_port_bindings  # The SDK is slow to import.
    from docker.utils.ports import build_port_bindings

    try:
        return dict(convert_port_bindings(build_port_bindings(sorted(ports))))
    except ValueError as error:
        raise invalid(f"published_ports: {error}", hint) from None
