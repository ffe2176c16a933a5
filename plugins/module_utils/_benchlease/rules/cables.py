"""Which cable a selector means, by where that cable was last seen.

A board that loads firmware or enters its bootloader comes back with other IDs. So its port stays its target's while
something is in it that no target names. And a lease stays with its cable, although a second one matches too.
"""

from __future__ import annotations

from dataclasses import replace

from .bench import Bench, Sighting
from .lease import Lease
from .targets import Cable, Hardware


def _stand_in(hardware: Hardware, port: str) -> list[Cable]:
    if port in hardware.named_ports or port in hardware.scan.hubs:
        return []
    return [cable for cable in hardware.scan.cables if cable.usb["port"] == port]


def _meant(hardware: Hardware, matches: list[Cable], seen: Sighting, is_leased: bool) -> list[Cable]:
    if not is_leased:
        return matches or _stand_in(hardware, seen.port)
    at_home = [cable for cable in matches if cable.usb["port"] == seen.port] or _stand_in(hardware, seen.port)
    moved = [cable for cable in matches if cable.usb["port"] not in seen.twins]
    return at_home or (moved if len(moved) == 1 else [])


def _sighting(
    hardware: Hardware, matches: list[Cable], meant: list[Cable], seen: Sighting | None, is_leased: bool
) -> Sighting | None:
    if len(meant) == 1:
        (cable,) = meant
        # During a lease, a driver that is gone has been detached by the holder's tools.
        earlier = seen.driven if seen and is_leased and seen.usb_id == cable.usb["id"] else ()
        sighting = Sighting(cable.usb["port"], cable.usb["id"], tuple(sorted(cable.driven.union(earlier))))
    elif seen and (meant or seen.port not in hardware.named_ports):
        sighting = seen
    else:  # Another target's cable has taken the port.
        return None
    twins = {*(seen.twins if seen else ()), *(cable.usb["port"] for cable in matches if cable not in meant)}
    return replace(sighting, twins=tuple(sorted(twins)) if is_leased else ())


def follow(bench: Bench) -> None:
    """Bring the sightings, and so what the hardware's targets mean, up to date with the last scan."""
    hardware, sightings, chosen = bench.hardware, {}, {}
    if not (hardware.scan.cables or bench.sightings or hardware.homes):
        return
    used = (name for lease in bench.holders() if lease.is_used for name in bench.targets_of(lease))
    leased = {selector for name in used for selector in hardware.selectors(name)}
    for selector, matches in hardware.matches.items():
        if (seen := bench.sightings.get(selector)) or matches:
            meant = _meant(hardware, matches, seen, selector in leased) if seen else matches
            if meant != matches:
                chosen[selector] = meant
            if sighting := _sighting(hardware, matches, meant, seen, selector in leased):
                sightings[selector] = sighting
    bench.sightings, homes = sightings, {selector: sighting.port for selector, sighting in sightings.items()}
    if (chosen, homes) != (hardware.chosen, hardware.homes):
        bench.hardware = Hardware(hardware.config, hardware.scan, chosen, homes, hardware.kept)


def driven_interfaces(bench: Bench, lease: Lease) -> list[str]:
    """Those of a lease's cables that should have a driver of the kernel's, as sysfs names them."""
    selectors = (selector for name in bench.targets_of(lease) for selector in bench.hardware.selectors(name))
    sightings = filter(None, map(bench.sightings.get, selectors))
    return [f"{sighting.port}:{interface}" for sighting in sightings for interface in sighting.driven]
