"""From a configured target to the hardware that is plugged in now."""

from __future__ import annotations

import os
import stat
import time

from ..cdi.names import TARGET_KIND
from ..errors import BenchleaseError
from ..kernel import usb
from . import gpus, probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .config import Config

    Node = tuple[int, int, int]  # Whether it is a block device, major and minor; or PORT, the port and 0.
    Cable = dict[str, str]
    Sightings = dict[str, list[Any]]  # By selector: the port, and since when that is empty.

PORT = 2
REENUMERATION_SECONDS = 15


def node_of(status: os.stat_result) -> Node | None:
    if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
        return stat.S_ISBLK(status.st_mode), os.major(status.st_rdev), os.minor(status.st_rdev)
    return None


def _node_at(path: str) -> Node | None:
    try:
        return node_of(os.stat(path))
    except OSError:
        return None


def make_links_early(config: Config, node: str, links: list[str]) -> None:
    """udev opens a new node to its group before it makes the links that targets name. It will adopt these."""
    for link in {path for target in config["targets"].values() for path in target["devices"]}.intersection(links):
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(node, link)


class Hardware:
    """One look at the bench."""

    def __init__(self, config: Config, state_directory: str) -> None:
        self._targets = config["targets"]
        self._gpus = gpus.remembered(gpus.ids_in(config), state_directory)
        self._cable_nodes: dict[str, dict[Node, str]] = {}
        self._usb_devices: list[Cable] | None = None
        self._followed: dict[str, Cable] = {}

    def _plugged_in(self) -> list[Cable]:
        if self._usb_devices is None:
            self._usb_devices = usb.devices()
        return self._usb_devices

    def _matching(self, selector: dict[str, str]) -> list[Cable]:
        return [cable for cable in self._plugged_in() if probes.matches(cable, selector)]

    def _cables(self, selector: dict[str, str]) -> list[Cable]:
        followed = self._followed.get(describe(selector))
        return [followed] if followed else self._matching(selector)

    def cables(self, name: str) -> list[Cable]:
        return [cable for selector in self._targets[name]["usb"] for cable in self._cables(selector)]

    def follow(self, names: list[str], seen: Sightings) -> Sightings:
        """A cable that loads firmware comes back with other IDs. What is soon in its port is taken to be it."""
        sightings: Sightings = {}
        for selector in (selector for name in names for selector in self._targets[name]["usb"]):
            key = describe(selector)
            if cables := self._matching(selector):
                sightings[key] = [cables[0]["port"], None]
            elif key in seen:
                port, gone = seen[key]
                successor = next((cable for cable in self._plugged_in() if cable["port"] == port), None)
                is_soon = gone is None or time.monotonic() - gone < REENUMERATION_SECONDS
                if successor and is_soon and not self._is_named(successor):
                    self._followed[key], sightings[key] = successor, [port, None]
                else:
                    sightings[key] = [port, gone or time.monotonic()]
        return sightings

    def other_cables(self, names: list[str]) -> list[str]:
        """The ports of those that only other targets have."""
        own = {cable["port"] for name in names for cable in self.cables(name)}
        return sorted({cable["port"] for name in self._targets for cable in self.cables(name)} - own)

    def _is_named(self, cable: Cable) -> bool:
        selectors = (selector for target in self._targets.values() for selector in target["usb"])
        return any(list(selector) != ["port"] and probes.matches(cable, selector) for selector in selectors)

    def guarded(self, name: str) -> dict[Node, str]:
        """The target's nodes and ports."""
        return {**self.nodes(name), **{(PORT, port, 0): f"port {port}" for port in self._targets[name]["ports"]}}

    def nodes(self, name: str) -> dict[Node, str]:
        """The target's device nodes, each with a path."""
        found = self.plain_nodes(name)
        for path, *declared in (node for gpu in self._targets[name]["cdi"] for node in self._gpus[gpu]["nodes"]):
            # NVIDIA's nodes are made at first use, and until then only the spec knows their numbers.
            if node := _node_at(path) or (declared[1] and (declared[0], declared[1], declared[2])):
                found[node] = path
        return found

    def plain_nodes(self, name: str) -> dict[Node, str]:
        """Those that no vendor's spec names."""
        if name not in self._cable_nodes:
            cables = (usb.nodes(cable["port"]) for cable in self.cables(name))
            self._cable_nodes[name] = {node: path for nodes in cables for node, path in nodes.items()}
        found = dict(self._cable_nodes[name])
        for path in self._targets[name]["devices"]:
            if node := _node_at(path):
                found[node] = path
        return found

    def absent(self, name: str) -> list[str]:
        """What the target names that isn't there now."""
        target = self._targets[name]
        cables = [describe(selector) for selector in target["usb"] if not self._cables(selector)]
        unresolved = [gpu for gpu in target["cdi"] if self._gpus[gpu]["error"]]
        paths = [*target["devices"], *(node[0] for gpu in target["cdi"] for node in self._gpus[gpu]["nodes"])]
        return [*cables, *unresolved, *(path for path in paths if not os.path.exists(path))]

    def claims(self, name: str) -> set[object]:
        """Two targets with a claim in common exclude each other, also while the hardware is unplugged."""
        target = self._targets[name]
        selectors = (describe(selector).lower() for selector in target["usb"])
        holds = map(str.lower, target["holds"])
        return {("target", name), *self.guarded(name), *target["devices"], *target["cdi"], *holds, *selectors}

    def problem(self, name: str) -> BenchleaseError | None:
        """Why there is no telling what a lease on it would guard."""
        for error in filter(None, (self._gpus[gpu]["error"] for gpu in self._targets[name]["cdi"])):
            return BenchleaseError(**error)
        for selector in self._targets[name]["usb"]:
            cables = self._cables(selector)
            if len(cables) > 1:
                return BenchleaseError(
                    "ambiguous_cable",
                    f"{name}: {describe(selector)} matches {' and '.join(map(describe, cables))}",
                    "Add the cable's serial or port to the target, and run the role again.",
                )
        return None

    def cdi_ids(self, names: list[str]) -> list[str]:
        own = [name for name in names if self._targets[name]["usb"] or self._targets[name]["devices"]]
        return [*(gpu for name in names for gpu in self._targets[name]["cdi"]), *(f"{TARGET_KIND}={n}" for n in own)]

    def variables(self, names: list[str]) -> dict[str, str]:
        """What tells a command its hardware. Several values are separated by spaces."""
        cables = [cable for name in names for cable in self.cables(name)]
        paths = [os.path.realpath(path) for name in names for path in sorted(self.nodes(name).values())]
        values = {
            "TARGETS": names,
            "BUSDEV": [usb.details(cable["port"])["busdev"] for cable in cables],
            "SERIAL": [cable["serial"] for cable in cables if cable["serial"]],
            "PORT": [cable["port"] for cable in cables],
            "CDI": self.cdi_ids(names),
            "TTY": [path for path in paths if path.startswith("/dev/tty")],
        }
        return {f"BENCHLEASE_{name}": " ".join(dict.fromkeys(listed)) for name, listed in values.items()}


def describe(cable: dict[str, str]) -> str:
    return "USB " + " ".join(f"{key} {value}" for key, value in sorted(cable.items()) if value)
