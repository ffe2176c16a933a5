"""From a configured target to the hardware that was seen at the last scan."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..cdi.names import TARGET_KIND
from ..config import probes
from ..errors import BenchleaseError

if TYPE_CHECKING:
    from ..config.stored import Config

Node = tuple[int, int, int]  # Whether it is a block device, major and minor; or PORT, the port and 0.
PORT = 2
REENUMERATION_SECONDS = 15


class Sighting(NamedTuple):
    """Where a leased cable was last seen."""

    port: str
    empty_since: float | None  # In seconds after boot.


@dataclass(frozen=True)
class Cable:
    usb: Mapping[str, str]  # Its `port`, `id` and `serial`.
    busdev: str
    nodes: Mapping[Node, str]


@dataclass(frozen=True)
class Gpu:
    """A CDI device. NVIDIA's nodes are made at first use, and until then only the spec knows their numbers."""

    nodes: Mapping[str, Node | None]  # By path: the numbers that the spec gives.
    error: BenchleaseError | None = None


@dataclass(frozen=True)
class Scan:
    """What is there of the things that targets name."""

    cables: tuple[Cable, ...] = ()
    paths: Mapping[str, Node] = field(default_factory=dict)
    gpus: Mapping[str, Gpu] = field(default_factory=dict)


class Hardware:
    """A configuration and a scan. `followed` has the cables that stand in for those of leases, by selector."""

    def __init__(self, config: Config, scan: Scan, followed: Mapping[str, Cable] | None = None) -> None:
        self.config = config
        self.scan = scan
        self.followed = followed or {}
        self._targets = config["targets"]
        self._matching: dict[str, list[Cable]] = {}
        for cable in scan.cables:
            for key in probes.keys_matching(cable.usb):
                self._matching.setdefault(key, []).append(cable)
        # Each reconcile asks for these again.
        self.nodes, self.claims, self.absent = cache(self._nodes), cache(self._claims), cache(self._absent)

    def _cables(self, selector: Mapping[str, str]) -> list[Cable]:
        followed = self.followed.get(describe(selector)) if self.followed else None
        return [followed] if followed else self._matching.get(probes.key_of(selector), [])

    def cables(self, names: Iterable[str]) -> list[Cable]:
        return [cable for name in names for one in self._targets[name]["usb"] for cable in self._cables(one)]

    def other_ports(self, names: Iterable[str]) -> set[str]:
        """The USB ports of the cables that only other targets have."""
        return {cable.usb["port"] for cable in self.cables(self._targets)} - {x.usb["port"] for x in self.cables(names)}

    def follow(
        self, names: Iterable[str], seen: Mapping[str, Sighting], uptime: float
    ) -> tuple[dict[str, Sighting], dict[str, Cable]]:
        """Where a lease's cables are now, and which newcomers are taken to be them.

        A cable that loads firmware comes back with other IDs, so what is soon in its port counts as that cable.
        """
        sightings, followed = {}, {}
        for selector in (selector for name in names for selector in self._targets[name]["usb"]):
            key = describe(selector)
            if cables := self._matching.get(probes.key_of(selector)):
                sightings[key] = Sighting(cables[0].usb["port"], None)
            elif key in seen:
                port, gone = seen[key]
                successor = next((cable for cable in self.scan.cables if cable.usb["port"] == port), None)
                if successor and (gone is None or uptime - gone < REENUMERATION_SECONDS) and self._is_new(successor):
                    followed[key], sightings[key] = successor, Sighting(port, None)
                else:
                    sightings[key] = Sighting(port, gone or uptime)
        return sightings, followed

    def _is_new(self, cable: Cable) -> bool:
        """Whether no target names it by serial or ID."""
        selectors = (one for target in self._targets.values() for one in target["usb"] if list(one) != ["port"])
        return probes.keys_matching(cable.usb).isdisjoint(map(probes.key_of, selectors))

    def plain_nodes(self, name: str) -> dict[Node, str]:
        """The target's nodes that no vendor's spec names, each with a path."""
        found = {node: path for cable in self.cables([name]) for node, path in cable.nodes.items()}
        found.update((node, path) for path in self._targets[name]["devices"] if (node := self.scan.paths.get(path)))
        return found

    def _gpus(self, name: str) -> list[Gpu]:
        return [self.scan.gpus[device_id] for device_id in self._targets[name]["cdi"]]

    def _nodes(self, name: str) -> dict[Node, str]:
        found = self.plain_nodes(name)
        for path, declared in (entry for gpu in self._gpus(name) for entry in gpu.nodes.items()):
            if node := self.scan.paths.get(path, declared):
                found[node] = path
        return found

    def guarded(self, name: str) -> dict[Node, str]:
        """The target's nodes and ports."""
        return {**self.nodes(name), **{(PORT, port, 0): f"port {port}" for port in self._targets[name]["ports"]}}

    def _absent(self, name: str) -> list[str]:
        """What the target names that isn't there now."""
        target = self._targets[name]
        cables = [describe(selector) for selector in target["usb"] if not self._cables(selector)]
        unresolved = [device_id for device_id in target["cdi"] if self.scan.gpus[device_id].error]
        paths = [*target["devices"], *(path for gpu in self._gpus(name) for path in gpu.nodes)]
        return [*cables, *unresolved, *(path for path in paths if path not in self.scan.paths)]

    def lacks(self, name: str) -> list[str]:
        """What must come before the target can be used. A GPU's nodes that are made at first use needn't."""
        absent = self.absent(name)
        return absent and [x for x in absent if not any(gpu.nodes.get(x) for gpu in self._gpus(name))]

    @cached_property
    def _claimants(self) -> dict[object, set[str]]:
        found: dict[object, set[str]] = {}
        for name in self._targets:
            for claim in self.claims(name):
                found.setdefault(claim, set()).add(name)
        return found

    def with_neighbours(self, names: Iterable[str]) -> set[str]:
        """These targets, and those that share hardware with them."""
        return {other for name in names for claim in self.claims(name) for other in self._claimants[claim]}

    def _claims(self, name: str) -> set[object]:
        """Two targets with a claim in common exclude each other, also while the hardware is unplugged."""
        target = self._targets[name]
        selectors, holds = map(probes.key_of, target["usb"]), map(str.lower, target["holds"])
        return {("target", name), *self.guarded(name), *target["devices"], *target["cdi"], *holds, *selectors}

    def problem(self, name: str) -> BenchleaseError | None:
        """Why there is no telling what a lease on the target would guard."""
        for error in filter(None, (gpu.error for gpu in self._gpus(name))):
            return error.copy()
        for selector in self._targets[name]["usb"]:
            if len(cables := self._cables(selector)) > 1:
                return BenchleaseError(
                    "ambiguous_cable",
                    f"{name}: {describe(selector)} matches {' and '.join(describe(cable.usb) for cable in cables)}",
                    "Add the cable's serial or port to the target, and run the role again.",
                )
        return None

    def cdi_ids(self, names: list[str]) -> list[str]:
        own = [name for name in names if self._targets[name]["usb"] or self._targets[name]["devices"]]
        return [*(gpu for name in names for gpu in self._targets[name]["cdi"]), *(f"{TARGET_KIND}={n}" for n in own)]

    def variables(self, names: list[str], real_paths: Iterable[str]) -> dict[str, str]:
        """What tells a command its hardware. Several values are separated by spaces."""
        cables = self.cables(names)
        values = {
            "TARGETS": names,
            "BUSDEV": [cable.busdev for cable in cables],
            "SERIAL": [cable.usb["serial"] for cable in cables if cable.usb["serial"]],
            "PORT": [cable.usb["port"] for cable in cables],
            "CDI": self.cdi_ids(names),
            "TTY": [path for path in real_paths if path.startswith("/dev/tty")],
        }
        return {f"BENCHLEASE_{name}": " ".join(dict.fromkeys(listed)) for name, listed in values.items()}


def describe(usb: Mapping[str, str]) -> str:
    return "USB " + " ".join(f"{key} {value}" for key, value in sorted(usb.items()) if value)
