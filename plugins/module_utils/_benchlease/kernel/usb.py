"""USB devices, as sysfs shows them."""

from __future__ import annotations

import glob
import os
import re

from ..errors import printable
from . import procfs
from .files import sysfs_link

DEVICES = "/sys/bus/usb/devices"
USBFS_MAJOR = 189
HUB_CLASS = "09"
HUB_DRIVER = "/sys/bus/usb/drivers/hub"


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


def _node(directory: str) -> tuple[tuple[int, int, int], str] | None:
    """Of a device in sysfs: whether it is a block device, its major and its minor; and its path."""
    event = dict(line.partition("=")[::2] for line in _read(f"{directory}/uevent").splitlines())
    if "DEVNAME" not in event:
        return None
    is_block = event.get("DEVTYPE") in ("disk", "partition")
    return (is_block, int(event["MAJOR"]), int(event["MINOR"])), f"/dev/{event['DEVNAME']}"


def nodes_below(directory: str) -> dict[tuple[int, int, int], str]:
    """The node of a device in sysfs, and every node below it, each with its path."""
    return dict(filter(None, (_node(path) for path, _, files in os.walk(directory) if "dev" in files)))


def nodes(port: str) -> dict[tuple[int, int, int], str]:
    return nodes_below(f"{DEVICES}/{port}")


def hubs() -> dict[str, tuple[tuple[int, int, int], str]]:
    """By port, or for a root hub by its name such as usb1: each hub's usbfs node, and its path."""
    found = {}
    for entry in os.listdir(HUB_DRIVER) if os.path.isdir(HUB_DRIVER) else ():
        port, is_interface, _ = entry.partition(":")
        port = f"usb{port[:-2]}" if port.endswith("-0") else port
        if is_interface and (node := _node(f"{DEVICES}/{port}")):
            found[port] = node
    return found


def port_of(node: tuple[int, int, int]) -> str | None:
    """Of the USB device that a node belongs to, if it does."""
    try:
        path = os.readlink(sysfs_link(node))
    except OSError:
        return None
    return next(reversed(re.findall(r"/(\d+-[\d.]+)(?=/|$)", path)), None) if "/usb" in path else None


def driven_interfaces(port: str) -> frozenset[str]:
    """Those that have a driver of the kernel's, such as 1.0. One that a program has claimed has usbfs instead."""
    drivers = {path: os.path.realpath(path) for path in glob.glob(f"{DEVICES}/{port}/{port}:*/driver")}
    return frozenset(path.split("/")[-2].partition(":")[2] for path in drivers if not drivers[path].endswith("/usbfs"))


def lacks_a_driver(interface: str) -> bool:
    return os.path.exists(f"{DEVICES}/{interface}") and not os.path.lexists(f"{DEVICES}/{interface}/driver")


def attach_driver(interface: str) -> None:
    """Whichever the kernel would choose."""
    with open("/sys/bus/usb/drivers_probe", "wb", buffering=0) as file:
        file.write(interface.encode())


def rebind(port: str) -> None:
    """Kills every open descriptor on the device and its interfaces. A reset wouldn't."""
    for action in ("unbind", "bind"):
        with open(f"/sys/bus/usb/drivers/usb/{action}", "wb", buffering=0) as file:
            file.write(port.encode())
