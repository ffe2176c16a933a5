"""USB devices, as sysfs shows them."""

from __future__ import annotations

import os

from . import procfs

DEVICES = "/sys/bus/usb/devices"


def _attribute(directory: str, name: str) -> str:
    try:
        return os.fsdecode(procfs.read(f"{directory}/{name}")).strip()
    except OSError:  # It has none, or was unplugged just now.
        return ""


def devices() -> list[dict[str, str]]:
    """`port`, `id` and `serial` of everything that is plugged in."""
    found = []
    for port in sorted(os.listdir(DEVICES)) if os.path.isdir(DEVICES) else ():
        if port[0].isdigit() and ":" not in port:  # Not a root hub or an interface.
            directory = f"{DEVICES}/{port}"
            usb_id = f"{_attribute(directory, 'idVendor')}:{_attribute(directory, 'idProduct')}"
            found.append({"port": port, "id": usb_id, "serial": _attribute(directory, "serial")})
    return found


def nodes(port: str) -> list[tuple[str, bool, int, int]]:
    """Path, whether it is a block device, major and minor of the usbfs node and of every node below it."""
    found = []
    for directory, _, files in os.walk(f"{DEVICES}/{port}"):
        if "dev" in files:
            event = dict(line.partition("=")[::2] for line in _attribute(directory, "uevent").splitlines())
            if "DEVNAME" in event:
                is_block = event.get("DEVTYPE") in ("disk", "partition")
                found.append((f"/dev/{event['DEVNAME']}", is_block, int(event["MAJOR"]), int(event["MINOR"])))
    return found
