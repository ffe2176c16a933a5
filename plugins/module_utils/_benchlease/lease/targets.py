"""From a configured target to the hardware that is plugged in now."""

from __future__ import annotations

import os
import stat

from ..errors import BenchleaseError
from ..kernel import usb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config

    Node = tuple[bool, int, int]  # Whether it is a block device, major, minor.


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
        self._usb_devices: list[dict[str, str]] | None = None

    def _cables(self, selector: dict[str, str]) -> list[dict[str, str]]:
        if self._usb_devices is None:
            self._usb_devices = usb.devices()
        return [
            cable
            for cable in self._usb_devices
            if all(cable[key].lower() == value.lower() for key, value in selector.items())
        ]

    def nodes(self, name: str) -> dict[Node, str]:
        """The target's device nodes, each with a path."""
        found: dict[Node, str] = {}
        for selector in self._targets[name]["usb"]:
            for cable in self._cables(selector):
                for path, is_block, major, minor in usb.nodes(cable["port"]):
                    found[is_block, major, minor] = path
        for path in self._targets[name]["devices"]:
            try:
                node = node_of(os.stat(path))
            except (FileNotFoundError, NotADirectoryError):
                continue
            if node:
                found[node] = path
        return found

    def absent(self, name: str) -> list[str]:
        """What the target names that isn't there now."""
        target = self._targets[name]
        cables = [_describe(selector) for selector in target["usb"] if not self._cables(selector)]
        return cables + [path for path in target["devices"] if not os.path.exists(path)]

    def claims(self, name: str) -> set[object]:
        """Two targets with a claim in common exclude each other, also while the hardware is unplugged."""
        target = self._targets[name]
        selectors = (_describe(selector).lower() for selector in target["usb"])
        return {("target", name), *self.nodes(name), *target["devices"], *target["holds"], *selectors}

    def refuse_ambiguous(self, name: str) -> None:
        for selector in self._targets[name]["usb"]:
            cables = self._cables(selector)
            if len(cables) > 1:
                raise BenchleaseError(
                    "ambiguous_cable",
                    f"{name}: {_describe(selector)} matches {' and '.join(map(_describe, cables))}",
                    "Add the cable's serial or port to the target, and run the role again.",
                )


def _describe(cable: dict[str, str]) -> str:
    return "USB " + " ".join(f"{key} {value}" for key, value in sorted(cable.items()) if value)
