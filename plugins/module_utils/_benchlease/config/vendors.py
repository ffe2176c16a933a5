"""All that leases and sandboxes know of particular GPU vendors. The resolver of CDI specs knows none of it."""

from __future__ import annotations

import re

# A node that is one card's own, whichever devices name it. So MIG instances of one card exclude each other.
CARD_NODE = re.compile(r"/dev/(?:nvidia|dri/card|dri/renderD|accel/accel)\d+")
# By vendor: the node by which its runtime counts cards.
COUNTED_BY = {"nvidia.com": re.compile(r"/dev/nvidia\d+"), "amd.com": re.compile(r"/dev/dri/renderD\d+")}
# The first picks among AMD's cards, and the others pick again among those that it has left. HIP reads CUDA's too.
VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "CUDA_VISIBLE_DEVICES")
MIG_PREFIX = "MIG-"
# A device's name that stays with its card when the spec is written again.
LASTING_NAME = re.compile(r"(?:GPU|MIG)-[0-9a-f-]+|0x[0-9a-f]{8,}", re.IGNORECASE)

# They must see every GPU. If nvidia-cdi-refresh is denied one, the indices in its new spec shift.
SERVICES = [f"nvidia-{name}.service" for name in ("persistenced", "cdi-refresh", "fabricmanager", "dcgm")]
# Programs that keep every GPU open without computing on it, by their names as the kernel cuts them.
MONITORS = frozenset(
    name[:15]
    for name in (
        *("nvtop", "btop", "nvidia-smi", "dcgm-exporter", "nv-hostengine", "nvidia_gpu_exporter", "nvidia-powerd"),
        *("amdgpu_top", "radeontop", "amd-metrics-exporter", "gpuagent", "netdata", "telegraf"),
        *("Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "systemd-logind"),
    )
)

# For sandboxes, what a driver needs and its specs don't say.
# By the option that switches them, which is also their origin: the vendor for whom they are on, and paths by access.
COMPAT: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    # cuInit names its threads through /proc, Jetson's reads /sys, and NCCL shares memory.
    "cuda_compat": ("nvidia.com", {"rw_existing": ("/proc",), "ro": ("/sys",), "rw": ("/dev/shm",)}),
    # ROCm reads its topology and the CPUs' caches, its tools look for the driver and the cards, and RCCL shares memory.
    "rocm_compat": (
        "amd.com",
        {
            "ro": ("/sys/devices/virtual/kfd", "/sys/devices/system/node", "/sys/module/amdgpu", "/sys/class/drm"),
            "rw": ("/dev/shm",),
        },
    ),
}
# Mounted with neither `ro` nor `rw`. Sockets work as well on a read-only mount.
IPC_PATHS = {
    "nvidia.com": (
        "/tmp/nvidia-mps",
        *(f"{run}/nvidia-{name}/socket" for run in ("/run", "/var/run") for name in ("persistenced", "fabricmanager")),
    )
}


def of(device_ids: list[str]) -> list[str]:
    """Their vendors, once each."""
    return sorted({device_id.partition("/")[0] for device_id in device_ids})


def variables(vendor: str, numbers: list[str]) -> dict[str, str]:
    """What makes a vendor's runtime use these of the cards that it can open."""
    if vendor == "nvidia.com":  # CUDA would put the fastest card first, and a spec goes by the bus.
        return {"CUDA_VISIBLE_DEVICES": ",".join(numbers), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return {**dict.fromkeys(VARIABLES, ",".join(map(str, range(len(numbers))))), VARIABLES[0]: ",".join(numbers)}
