"""From a configured target to the hardware that was seen at the last scan."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING

from ..cdi.names import TARGET_KIND
from ..config import probes
from ..errors import BenchleaseError

if TYPE_CHECKING:
    from ..config.stored import Config

Node = tuple[int, int, int]  # Whether it is a block device, major and minor; or PORT, the port and 0.
PORT = 2


@dataclass(frozen=True)
class Cable:
    usb: Mapping[str, str]  # Its `port`, `id` and `serial`.
    busdev: str
    nodes: Mapping[Node, str]
    driven: frozenset[str] = frozenset()  # The interfaces that have a driver of the kernel's, such as 1.0.


@dataclass(frozen=True)
class Gpu:
    """A CDI device. NVIDIA's nodes are made at first use, and until then only the spec knows their numbers."""

    nodes: Mapping[str, Node | None]  # By path: the numbers that the spec gives.
    error: BenchleaseError | None = None
    cards: Sequence[str] = ()  # For each card of its vendor on this host, in order, the node that it is counted by.
    instance: str = ""  # The UUID of a MIG instance.


@dataclass(frozen=True)
class Scan:
    """What is there of the things that targets name."""

    cables: tuple[Cable, ...] = ()
    paths: Mapping[str, Node] = field(default_factory=dict)
    gpus: Mapping[str, Gpu] = field(default_factory=dict)
    partitions: Mapping[Node, Mapping[Node, str]] = field(default_factory=dict)  # Of the disks among `paths`.
    usb_ports: Mapping[Node, str] = field(default_factory=dict)  # Of those among `paths` that are on USB.
    hubs: Mapping[str, tuple[Node, str]] = field(default_factory=dict)  # By port: each hub's node, and its path.


class Hardware:
    """A configuration and a scan, with what rules/cables.py and rules/gpus.py make of them.

    Selectors are as `describe` gives them. `chosen` has the cables of those that don't mean what they match, and
    `homes` the port in which each was last seen. `kept` has the GPUs of leases as they were granted, by CDI ID.
    """

    def __init__(
        self,
        config: Config,
        scan: Scan,
        chosen: Mapping[str, list[Cable]] | None = None,
        homes: Mapping[str, str] | None = None,
        kept: Mapping[str, Gpu] | None = None,
    ) -> None:
        self.config = config
        self.scan = scan
        self.chosen = chosen or {}
        self.homes = homes or {}
        self.kept = kept or {}
        self._targets = config["targets"]
        # Each reconcile asks for these again.
        self.nodes, self.claims, self.absent = cache(self._nodes), cache(self._claims), cache(self._absent)
        self.selectors, self.hubs = cache(self._selectors), cache(self._hubs)

    def _selectors(self, name: str) -> list[str]:
        return list(map(describe, self._targets[name]["usb"]))

    @cached_property
    def matches(self) -> dict[str, list[Cable]]:
        """For each selector of the configuration, the cables that it matches."""
        by_key: dict[str, list[Cable]] = {}
        for cable in self.scan.cables:
            for key in probes.keys_matching(cable.usb):
                by_key.setdefault(key, []).append(cable)
        selectors = (selector for target in self._targets.values() for selector in target["usb"])
        return {describe(selector): by_key.get(probes.key_of(selector), []) for selector in selectors}

    @cached_property
    def named_ports(self) -> set[str]:
        """Of the cables that some target names by serial or ID."""
        selectors = (one for target in self._targets.values() for one in target["usb"] if list(one) != ["port"])
        return {cable.usb["port"] for selector in selectors for cable in self.matches[describe(selector)]}

    def _cables(self, selector: str) -> list[Cable]:
        return self.chosen.get(selector, self.matches[selector])

    def cables(self, names: Iterable[str]) -> list[Cable]:
        return [cable for name in names for selector in self.selectors(name) for cable in self._cables(selector)]

    def twins(self) -> list[Cable]:
        """The cables that match a leased target's selector, but aren't the one that its lease began with."""
        return [cable for selector, own in self.chosen.items() for cable in self.matches[selector] if cable not in own]

    def stand_ins(self, name: str) -> dict[str, Cable]:
        """By selector: what is in the port of a cable that is away, as that cable's bootloader would be."""
        chosen = ((selector, cable) for selector in self.selectors(name) for cable in self.chosen.get(selector, ()))
        return {selector: cable for selector, cable in chosen if cable not in self.matches[selector]}

    def other_ports(self, names: Iterable[str]) -> set[str]:
        """The USB ports of the cables that only other targets have, and of twins."""
        ports = {cable.usb["port"] for cable in (*self.cables(self._targets), *self.twins())}
        return ports - {cable.usb["port"] for cable in self.cables(names)}

    def _hubs(self, name: str) -> dict[Node, str]:
        """The nodes of the hubs through which a target's hardware is plugged in, or was last."""
        ports = [self.homes.get(describe(one), one.get("port")) for one in self._targets[name]["usb"]]
        ports += [self.scan.usb_ports.get(node) for node in self.nodes(name)]
        above = (hub for port in filter(None, ports) for hub in probes.hubs_above(port))
        return dict(self.scan.hubs[hub] for hub in above if hub in self.scan.hubs)

    def plain_nodes(self, name: str) -> dict[Node, str]:
        """The target's nodes that no vendor's spec names, each with a path."""
        found = {node: path for cable in self.cables([name]) for node, path in cable.nodes.items()}
        found.update((node, path) for path in self._targets[name]["devices"] if (node := self.scan.paths.get(path)))
        for disk in self.scan.partitions.keys() & found.keys():
            found.update(self.scan.partitions[disk])
        return found

    def gpu(self, device_id: str) -> Gpu:
        return self.kept.get(device_id) or self.scan.gpus[device_id]

    def _gpus(self, name: str) -> list[Gpu]:
        return [self.gpu(device_id) for device_id in self._targets[name]["cdi"]]

    def _nodes(self, name: str) -> dict[Node, str]:
        found = self.plain_nodes(name)
        for path, declared in (entry for gpu in self._gpus(name) for entry in gpu.nodes.items()):
            if node := self.scan.paths.get(path, declared):
                found[node] = path
        return found

    def guarded(self, name: str) -> dict[Node, str]:
        """The target's nodes and ports."""
        return {**self.nodes(name), **{(PORT, port, 0): f"port {port}" for port in self._targets[name]["ports"]}}

    def searched(self, name: str) -> dict[Node, str]:
        """What no stranger may have open when a lease on the target begins."""
        return {**self.hubs(name), **self.guarded(name)}

    def _absent(self, name: str) -> list[str]:
        """What the target names that isn't there now."""
        target = self._targets[name]
        cables = [selector for selector in self.selectors(name) if not self._cables(selector)]
        unresolved = [device_id for device_id in target["cdi"] if self.gpu(device_id).error]
        paths = [*target["devices"], *(path for gpu in self._gpus(name) for path in gpu.nodes)]
        return [*cables, *unresolved, *(path for path in paths if path not in self.scan.paths)]

    def lacks(self, name: str) -> list[str]:
        """What keeps a target from being handed out by tag. Its `before_lease` is trusted to bring all that."""
        return [] if self._targets[name]["before_lease"] else [*self.awaited(name), *self.stand_ins(name)]

    def awaited(self, name: str) -> list[str]:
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
        paths = [*target["devices"], *(path for gpu in self._gpus(name) for path in gpu.nodes)]
        return {("target", name), *self.guarded(name), *paths, *target["cdi"], *holds, *selectors}

    def problem(self, name: str) -> BenchleaseError | None:
        """Why there is no telling what a lease on the target would guard."""
        for error in filter(None, (gpu.error for gpu in self._gpus(name))):
            return error.copy()
        for selector in self.selectors(name):
            if len(cables := self._cables(selector)) > 1:
                return BenchleaseError(
                    "ambiguous_cable",
                    f"{name}: {selector} matches {' and '.join(describe(cable.usb) for cable in cables)}",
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
        variables = {f"BENCHLEASE_{name}": list(listed) for name, listed in values.items()}
        for variable, value in (entry for name in names for entry in self._targets[name]["env"].items()):
            variables.setdefault(variable, []).append(value)
        return {name: " ".join(dict.fromkeys(listed)) for name, listed in variables.items()}


def describe(usb: Mapping[str, str]) -> str:
    return "USB " + " ".join(f"{key} {value}" for key, value in sorted(usb.items()) if value)
