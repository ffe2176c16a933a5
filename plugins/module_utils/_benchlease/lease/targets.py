"""From a configured target to the hardware that is plugged in now."""

from __future__ import annotations

import os
import stat
import time

from ..errors import BenchleaseError
from ..kernel import usb
from . import probes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .config import Config

    Node = tuple[bool, int, int]  # Whether it is a block device, major, minor.
    Cable = dict[str, str]
    Sightings = dict[str, list[Any]]  # By selector: the port, and since when that is empty.

REENUMERATION_SECONDS = 15


def node_of(status: os.stat_result) -> Node | None:
    if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
        return stat.S_ISBLK(status.st_mode), os.major(status.st_rdev), os.minor(status.st_rdev)
    return None


def make_links_early(config: Config, node: str, links: list[str]) -> None:
    """udev opens a new node to its group before it makes the links that targets name. It will adopt these."""
    for link in {path for target in config["targets"].values() for path in target["devices"]}.intersection(links):
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(node, link)


class Hardware:
    """One look at the bench."""

    def __init__(self, config: Config) -> None:
        self._targets = config["targets"]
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

    def _is_named(self, cable: Cable) -> bool:
        selectors = (selector for target in self._targets.values() for selector in target["usb"])
        return any(list(selector) != ["port"] and probes.matches(cable, selector) for selector in selectors)

    def nodes(self, name: str) -> dict[Node, str]:
        """The target's device nodes, each with a path."""
        found = {node: path for cable in self.cables(name) for node, path in usb.nodes(cable["port"]).items()}
        for path in self._targets[name]["devices"]:
            try:
                node = node_of(os.stat(path))
            except OSError:
                continue
            if node:
                found[node] = path
        return found

    def absent(self, name: str) -> list[str]:
        """What the target names that isn't there now."""
        target = self._targets[name]
        cables = [describe(selector) for selector in target["usb"] if not self._cables(selector)]
        return cables + [path for path in target["devices"] if not os.path.exists(path)]

    def claims(self, name: str) -> set[object]:
        """Two targets with a claim in common exclude each other, also while the hardware is unplugged."""
        target = self._targets[name]
        selectors = (describe(selector).lower() for selector in target["usb"])
        return {("target", name), *self.nodes(name), *target["devices"], *target["holds"], *selectors}

    def ambiguity(self, name: str) -> BenchleaseError | None:
        for selector in self._targets[name]["usb"]:
            cables = self._cables(selector)
            if len(cables) > 1:
                return BenchleaseError(
                    "ambiguous_cable",
                    f"{name}: {describe(selector)} matches {' and '.join(map(describe, cables))}",
                    "Add the cable's serial or port to the target, and run the role again.",
                )
        return None

    def variables(self, names: list[str]) -> dict[str, str]:
        """What tells a command its hardware. Several values are separated by spaces."""
        cables = [cable for name in names for cable in self.cables(name)]
        paths = [os.path.realpath(path) for name in names for path in sorted(self.nodes(name).values())]
        values = {
            "TARGETS": names,
            "BUSDEV": [usb.details(cable["port"])["busdev"] for cable in cables],
            "SERIAL": [cable["serial"] for cable in cables if cable["serial"]],
            "PORT": [cable["port"] for cable in cables],
            "TTY": [path for path in paths if path.startswith("/dev/tty")],
        }
        return {f"BENCHLEASE_{name}": " ".join(dict.fromkeys(listed)) for name, listed in values.items()}


def describe(cable: dict[str, str]) -> str:
    return "USB " + " ".join(f"{key} {value}" for key, value in sorted(cable.items()) if value)
