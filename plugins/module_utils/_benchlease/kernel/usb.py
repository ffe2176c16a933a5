"""USB devices, as sysfs shows them."""

from __future__ import annotations

import os

from ..errors import printable
from . import procfs

DEVICES = "/sys/bus/usb/devices"
USBFS_MAJOR = 189
HUB_CLASS = "09"


def _read(path: str) -> str:
    try:
        return procfs.read(path).decode(errors="replace").strip()
    except OSError:  # It has none, or was unplugged just now.
        return ""


def _attribute(directory: str, name: str) -> str:
    """The device chose this text."""
    return printable(_read(f"{directory}/{name}"))


def devices() -> list[dict[str, str]]:
    """`port`, `id` and `serial` of everything that is plugged in."""
    found = []
    for port in sorted(os.listdir(DEVICES)) if os.path.isdir(DEVICES) else ():
        if port[0].isdigit() and ":" not in port:  # Not a root hub or an interface.
            directory = f"{DEVICES}/{port}"
            usb_id = f"{_attribute(directory, 'idVendor')}:{_attribute(directory, 'idProduct')}"
            found.append({"port": port, "id": usb_id, "serial": _attribute(directory, "serial")})
    return found


def details(port: str) -> dict[str, str]:
    read = {name: _attribute(f"{DEVICES}/{port}", name) for name in ("manufacturer", "product", "busnum", "devnum")}
    is_hub = _attribute(f"{DEVICES}/{port}", "bDeviceClass") == HUB_CLASS
    product = "hub" if is_hub else f"{read['manufacturer']} {read['product']}".strip()
    return {"product": product, "busdev": f"{read['busnum']}:{read['devnum']}"}


def nodes(port: str) -> dict[tuple[int, int, int], str]:
    """By whether it is a block device, major and minor: the path of the usbfs node and of every node below it."""
    found: dict[tuple[int, int, int], str] = {}
    for directory, _, files in os.walk(f"{DEVICES}/{port}"):
        if "dev" in files:
            event = dict(line.partition("=")[::2] for line in _read(f"{directory}/uevent").splitlines())
            if "DEVNAME" in event:
                is_block = event.get("DEVTYPE") in ("disk", "partition")
                found[is_block, int(event["MAJOR"]), int(event["MINOR"])] = f"/dev/{event['DEVNAME']}"
    return found


def rebind(port: str) -> None:
    """Kills every open descriptor on the device and its interfaces. A reset wouldn't."""
    for action in ("unbind", "bind"):
        with open(f"/sys/bus/usb/drivers/usb/{action}", "wb", buffering=0) as file:
            file.write(port.encode())
