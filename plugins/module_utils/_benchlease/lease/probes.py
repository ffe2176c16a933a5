"""What is known of debug probes, by their USB IDs."""

from __future__ import annotations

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


def name_of(usb_id: str, product: str) -> str | None:
    if "CMSIS-DAP" in product:
        return "CMSIS-DAP"
    return next((name for start, name in NAMES.items() if usb_id.startswith(start)), None)


def loads_firmware(usb_id: str) -> bool:
    return usb_id in WITH_FIRMWARE or usb_id in WITH_FIRMWARE.values()


def _comparable(key: str, value: str) -> str:
    return WITH_FIRMWARE.get(value.lower(), value.lower()) if key == "id" else value.lower()


def matches(cable: dict[str, str], selector: dict[str, str]) -> bool:
    return all(_comparable(key, cable[key]) == _comparable(key, value) for key, value in selector.items())
