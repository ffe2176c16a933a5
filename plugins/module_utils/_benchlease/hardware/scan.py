"""Looking at what is plugged in. A USB device that hangs can hold this up."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from ..config import probes, stored
from ..errors import BenchleaseError
from ..kernel import files, usb
from ..rules.targets import Cable, Hardware, Scan
from . import gpus

if TYPE_CHECKING:
    from ..config.locations import Places


class Scanner:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._gpus = gpus.KnownGpus(places.state)
        self._stamp: object = ()
        self.config_error: BenchleaseError | None = None

    def _read_config(self) -> None:
        if (stamp := files.stamp(self._places.config)) != self._stamp:
            self._config, self._stamp = stored.load(self._places), stamp
            targets = self._config["targets"].values()
            self._selectors = {probes.key_of(selector) for target in targets for selector in target["usb"]}
            self._paths = {path for target in targets for path in target["devices"]}

    def scan(self, earlier: Hardware, watched_ports: Collection[str], kept_paths: Iterable[str]) -> Hardware:
        """Today's configuration and hardware: `earlier` if nothing has changed.

        Targets' cables were last in the `watched_ports`, and leases keep GPUs that have the `kept_paths`.
        """
        try:
            self._read_config()
            self.config_error = None
        except BenchleaseError as error:
            self.config_error = error.copy()  # The leases stay guarded by the last one, if there is one.
            if not hasattr(self, "_config"):
                raise
        cables = tuple(
            Cable(
                device,
                usb.details(device["port"])["busdev"],
                usb.nodes(device["port"]),
                usb.driven_interfaces(device["port"]),
            )
            for device in (usb.devices() if self._selectors else ())
            if device["port"] in watched_ports or not self._selectors.isdisjoint(probes.keys_matching(device))
        )
        known = self._gpus.of(gpus.ids_in(self._config))
        paths = self._paths.union(kept_paths, *(gpu.nodes for gpu in known.values()))
        nodes = {path: node for path in paths if (node := files.node_at(path))}
        partitions = {node: usb.nodes_below(files.sysfs_link(node)) for node in nodes.values() if node[0]}
        hubs = usb.hubs()
        ports = {node: port for node in (set(nodes.values()) if hubs else ()) if (port := usb.port_of(node))}
        scan = Scan(cables, nodes, known, partitions, ports, hubs)
        return earlier if self._config is earlier.config and scan == earlier.scan else Hardware(self._config, scan)


def make_links_early(config: stored.Config, node: str, links: Iterable[str]) -> None:
    """udev opens a new node to its group before it makes the links that targets name. It will adopt these."""
    for link in {path for target in config["targets"].values() for path in target["devices"]}.intersection(links):
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(node, link)
