"""What a vendor's driver needs and its specs don't say. Nothing else in a sandbox or the resolver knows a vendor."""

from __future__ import annotations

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
