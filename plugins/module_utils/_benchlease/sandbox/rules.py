"""Every path that a workload is granted, and on whose word."""

from __future__ import annotations

import os

from ..cdi import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..cdi.policy import Policy
    from ..cdi.requirements import Requirements
    from .plan import Plan

    Table = dict[str, tuple[str, ...]]  # Paths by access.

USBFS = "/dev/bus/usb"
PCI_DEVICES = "/sys/bus/pci/devices"
BASELINE: Table = {
    "ro": (
        *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/etc", "/opt", "/proc"),
        *("/sys/devices/system/cpu", "/sys/fs/cgroup"),  # Runtimes size their thread pools by these.
    ),
    "rw": (
        *("/tmp", "/var/tmp", "/dev/shm"),
        *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/pts"),
    ),
}
# libusb finds a cable through these.
USB_COMPAT: Table = {"ro": ("/sys", USBFS)}


class Rule:
    def __init__(self, path: str, access: str, origin: str) -> None:
        self.path = path
        self.access = access
        self.origin = origin

    @property
    def is_images(self) -> bool:
        return self.origin in ("image", "policy.read_image")

    @property
    def is_built_in(self) -> bool:
        """These apply where the image has the path; every other rule was asked for, and its path must exist."""
        return self.origin == "baseline" or self.is_images or (self.origin.endswith("_compat") and not self.is_devices)

    @property
    def is_devices(self) -> bool:
        return self.origin.startswith("cdi:")

    @property
    def is_tasks_mount(self) -> bool:
        return self.origin in ("mounts", "tmpfs")

    @property
    def writes(self) -> bool:
        return "w" in self.access


def _table(table: Table, origin: str) -> list[tuple[str, str, str]]:
    return [(path, access, origin) for access, listed in table.items() for path in listed]


def _is_pci_root(path: str) -> bool:
    return (name := os.path.basename(path)).startswith("pci") and ":" in name


def _pci_tree() -> Table:
    """PyTorch's distributed package won't start unless it can read the class of each PCI device."""
    names = os.listdir(PCI_DEVICES) if os.path.isdir(PCI_DEVICES) else []
    places = (os.path.normpath(f"{PCI_DEVICES}/{os.readlink(f'{PCI_DEVICES}/{name}')}") for name in names)
    above = (reversed(paths.with_parents(place)) for place in places if place.startswith("/sys/devices/"))
    roots = {next(filter(_is_pci_root, parents), PCI_DEVICES) for parents in above} - {PCI_DEVICES}
    return {"ro": (PCI_DEVICES, *sorted(roots))}


def rules_for(plan: Plan, policy: Policy, needs: Requirements | None) -> list[Rule]:
    """All but the image's. A policy may repeat the baseline, and may make one of its writable paths read-only."""
    baseline = [rule for table in (BASELINE, _pci_tree()) for rule in _table(table, "baseline")]
    baseline *= plan["policy"]["baseline"]
    rules = [
        (path, access, origin) for path, access, origin in baseline if access == "ro" or path not in policy.read_only
    ]
    rules += [(path, access, origin) for path, access, origin in plan["mounts"]]
    for origin, access, listed in (("read_only", "ro", policy.read_only), ("read_write", "rw", policy.read_write)):
        rules += [(path, access, f"policy.{origin}") for path in listed if (path, access, "baseline") not in baseline]
    if needs:
        rules += [(need.path, need.access, f"cdi:{need.place.file}") for need in needs.nodes_and_mounts()]
        if any(paths.is_within(path, USBFS) for path in needs.nodes):
            rules += _table(USB_COMPAT, "usb_compat")
    rules += [rule for origin, table in plan["compat"].items() for rule in _table(table, origin)]
    return [Rule(*rule) for rule in dict.fromkeys(rules)]


def covering(granted: list[dict[str, str]], path: str) -> list[dict[str, str]]:
    """Of a verdict's rules, those that allow something at `path`. The nearest comes first."""
    found = [
        rule
        for rule in granted
        if rule["access"] != "none" and (rule["access"] != "list" or path == "/")
        if any(paths.is_within(path, rule[key]) for key in ("path", "real_path"))
    ]
    return sorted(found, key=lambda rule: -len(rule["real_path"]))


def as_reported(granted: list[dict[str, str]]) -> list[dict[str, str]]:
    return [{key: rule[key] for key in ("path", "access", "origin")} for rule in granted]
