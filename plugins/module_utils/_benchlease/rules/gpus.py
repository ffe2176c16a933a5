"""A lease stays on its physical GPUs, and its commands are told which those are."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..config import vendors
from .bench import Bench
from .targets import Gpu, Hardware


def keep(bench: Bench) -> None:
    """When a spec is written again, an index may come to mean another card. After a reboot, nodes are numbered anew."""
    hardware, boot, kept = bench.hardware, bench.clock.boot, {}
    for lease in bench.holders() if hardware.scan.gpus else ():
        ids = [device_id for name in bench.targets_of(lease) for device_id in bench.config["targets"][name]["cdi"]]
        granted, now = lease.gpus.get(boot, {}), hardware.scan.gpus
        own = {name: granted.get(name, now[name]) for name in ids if name in granted or not now[name].error}
        if own != granted:
            bench.update(lease, gpus={boot: own})
        kept.update(own)
    # Only where they differ, since new hardware has all its answers to work out again.
    kept = {name: gpu for name, gpu in kept.items() if gpu != hardware.scan.gpus[name]}
    if kept != hardware.kept:
        bench.hardware = Hardware(hardware.config, hardware.scan, hardware.chosen, hardware.homes, kept)


def _numbers(gpus: Sequence[Gpu], closed: Collection[str]) -> list[str]:
    """A runtime counts, from 0, the cards that it can open."""
    own = {path for gpu in gpus if not gpu.instance for path in gpu.nodes}
    visible = [card for card in gpus[0].cards if card in own or card not in closed]
    return [*(str(n) for n, card in enumerate(visible) if card in own), *(x.instance for x in gpus if x.instance)]


def variables(bench: Bench, names: Sequence[str], enclosing: Collection[str] = ()) -> dict[str, str]:
    """For a command that has these targets, inside leases on the `enclosing` ones. An empty value is to be unset."""
    hardware, targets = bench.hardware, bench.config["targets"]
    ids = dict.fromkeys(device_id for name in names for device_id in targets[name]["cdi"])
    if not (ids or any(vendors.CARD_NODE.fullmatch(path) for name in names for path in targets[name]["devices"])):
        return {}
    opened = {path for name in enclosing if name in targets for path in hardware.nodes(name).values()}
    closed = {path for name in targets if bench.mode.variant for path in hardware.nodes(name).values()} - opened
    found = dict.fromkeys(vendors.VARIABLES, "")  # An inherited one would hide them.
    for vendor in sorted(vendors.COUNTED_BY):
        gpus = [hardware.gpu(device_id) for device_id in ids if device_id.startswith(f"{vendor}/")]
        if numbers := list(dict.fromkeys(_numbers(gpus, closed))) if gpus else []:
            found.update(vendors.variables(vendor, numbers))
    return found
