"""What is known of debug probes, by their USB IDs, and which cables a `usb` selector matches."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

# By the start of vendor:product.
NAMES = {
    "0403:": "FTDI",
    "1443:": "Digilent",
    "03fd:": "Xilinx Platform Cable",
    "09fb:": "USB-Blaster",
    "1366:": "J-Link",
    "0483:37": "ST-Link",
    "1514:": "FlashPro",
    "1d50:6018": "Black Magic Probe",
    "15ba:": "Olimex",
    "303a:1001": "ESP32",
}
# The ID before the firmware is loaded, and the one after.
WITH_FIRMWARE = {
    **dict.fromkeys(("03fd:0007", "03fd:0009", "03fd:000d", "03fd:000f", "03fd:0013", "03fd:0015"), "03fd:0008"),
    "09fb:6810": "09fb:6010",
}
# Where debug servers listen unless they are told otherwise. None of them asks who connects.
DEBUGGER_PORTS = (
    1309,  # jtagd
    *(2331, 2332, 2333, 19020, 19021),  # J-Link
    *(*range(3000, 3006), 3042, 3121),  # hw_server
    *(*range(3333, 3341), 4444, 6666),  # openocd, with eight cores, and pyOCD
    4242,  # st-util
)


def name_of(usb_id: str, product: str) -> str | None:
    if "CMSIS-DAP" in product:
        return "CMSIS-DAP"
    return next((name for start, name in NAMES.items() if usb_id.startswith(start)), None)


def loads_firmware(usb_id: str) -> bool:
    return usb_id in WITH_FIRMWARE or usb_id in WITH_FIRMWARE.values()


def key_of(selector: Mapping[str, str]) -> str:
    """Text that is the same for selectors that match the same cables."""
    values = {key: value.lower() for key, value in sorted(selector.items())}
    return repr({key: WITH_FIRMWARE.get(value, value) if key == "id" else value for key, value in values.items()})


def keys_matching(cable: Mapping[str, str]) -> set[str]:
    """The key of each selector that a cable would match."""
    parts = (names for size in (1, 2, 3) for names in combinations(("id", "port", "serial"), size))
    return {key_of({name: cable[name] for name in names}) for names in parts}


def matches(cable: Mapping[str, str], selector: Mapping[str, str]) -> bool:
    return key_of(selector) == key_of({name: cable[name] for name in selector})


def hubs_above(port: str) -> list[str]:
    """For 1-2.3, the root hub usb1 and the hub 1-2."""
    bus, _, path = port.partition("-")
    steps = path.split(".")
    return [f"usb{bus}", *(f"{bus}-{'.'.join(steps[:length])}" for length in range(1, len(steps)))]
