"""What differs between daemons and their hosts, told from a daemon's `info`."""

from __future__ import annotations

from typing import Any

from ..cdi.paths import HOST_DEV

SELINUX_ADVICE = (
    "SELinux confines this container, and may be the cause: see `ausearch -m avc`. Spec directories and the sources of "
    "binds need `chcon -R -t container_file_t`, and devices need `setsebool -P container_use_devices on`."
)


def engine_of(info: dict[str, Any]) -> str:
    return "podman" if "BuildahVersion" in info else "docker"


def is_snap(info: dict[str, Any]) -> bool:
    return str(info.get("DockerRootDir")).startswith("/var/snap/")


def security_options(info: dict[str, Any]) -> list[str]:
    """Snap's AppArmor profile can start nothing with no-new-privileges. The supervisor sets that for itself anyway."""
    return [] if is_snap(info) else ["no-new-privileges"]


def makes_nodes(info: dict[str, Any]) -> bool:
    """From a spec's numbers. In a user namespace, the runtime binds the host's own nodes instead."""
    return {"name=rootless", "name=userns"}.isdisjoint(info.get("SecurityOptions") or ())


def mount_host_dev(info: dict[str, Any], host_config: dict[str, Any]) -> None:
    """Read-only, and without what is mounted in it, such as the host's /dev/shm."""
    if engine_of(info) == "podman":
        host_config["Binds"].append(f"/dev:{HOST_DEV}:ro,bind,nodev")
    else:
        bind = {"Type": "bind", "Source": "/dev", "Target": HOST_DEV, "ReadOnly": True}
        host_config["Mounts"].append({**bind, "BindOptions": {"NonRecursive": True}})


def selinux_advice(container: dict[str, Any], problem: str) -> str:
    """To follow what is said of a problem in this container. Empty unless SELinux could have caused it."""
    return f" {SELINUX_ADVICE}" if container.get("ProcessLabel") and "permission denied" in problem.lower() else ""
