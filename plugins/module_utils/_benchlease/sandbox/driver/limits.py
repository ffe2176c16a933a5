"""What a sandbox may use of its host: the task's own limits, and defaults where the daemon can enforce them."""

from __future__ import annotations

from typing import Any

from ...errors import BenchleaseError
from .. import hosts

# By option, the daemon's field and how many of its units make one of ours.
FIELDS = {"memory": ("Memory", 1), "cpus": ("NanoCpus", 10**9), "pids_limit": ("PidsLimit", 1)}
OPTIONS = (*FIELDS, "shm_size", "log_size")
MOST_KEPT_FOR_THE_HOST = 16 << 30
MOST_PIDS = 16384  # Half of the smallest pid_max.
BYTES_FOR_A_PID = 512 << 10  # The kernel allows a host one thread for each 128 KiB.
LEAST_SHM = 64 << 20
LEAST_LOG = 1 << 10
OOM_SCORE = 500  # If several sandboxes fill the host between them, the kernel kills in one of those.


def host_config(given: dict[str, Any], info: dict[str, Any]) -> dict[str, Any]:
    """`given` has None for a limit that the task leaves to us."""
    total = info["MemTotal"]
    usual_memory = total - min(total // 4, MOST_KEPT_FOR_THE_HOST)
    config: dict[str, Any] = {"OomScoreAdj": OOM_SCORE}
    config.update((key, round(given[name] * unit)) for name, (key, unit) in FIELDS.items() if given[name])
    if given["memory"] is None and info.get("MemoryLimit"):
        config["Memory"] = usual_memory
        if info.get("SwapLimit"):
            config["MemorySwap"] = usual_memory
    if given["pids_limit"] is None and info.get("PidsLimit"):
        config["PidsLimit"] = min(MOST_PIDS, total // BYTES_FOR_A_PID)
    config["ShmSize"] = given["shm_size"] or max(LEAST_SHM, (given["memory"] or usual_memory) // 2)
    if given["log_size"]:
        config.update(_log(max(LEAST_LOG, given["log_size"]), info))
    return config


def _log(size: int, info: dict[str, Any]) -> dict[str, Any]:
    """Docker's other drivers bound their logs themselves, or send them elsewhere."""
    if hosts.engine_of(info) == "podman":
        return {"LogConfig": {"Type": "json-file", "Config": {"max-size": str(size)}}}
    if info.get("LoggingDriver") == "json-file":
        return {"LogConfig": {"Type": "json-file", "Config": {"max-size": str(size // 2), "max-file": "2"}}}
    return {}


def verify_kept(given: dict[str, Any], host_config: dict[str, Any]) -> None:
    """A daemon drops what it can't do or doesn't know, at most with a warning."""
    for name, (key, _) in FIELDS.items():
        if (given[name] or 0) > 0 and not host_config.get(key):
            raise BenchleaseError(
                "limit_unsupported",
                f"the daemon can't enforce `{name}`, and would run the sandbox without that limit",
                "Its host lacks that cgroup controller; `docker info` has the warning.",
            )


def in_force(host_config: dict[str, Any], log_size: int | None) -> dict[str, float | None]:
    """As the daemon reports them. `log_size` is the one that was asked for."""
    found = {name: max(0, host_config.get(key) or 0) for name, (key, _) in FIELDS.items()}
    log = host_config.get("LogConfig") or {}
    is_bounded = (log.get("Config") or {}).get("max-size") or log.get(
        "Config", {}
    ) is None  # Podman obeys, and doesn't say.
    found.update(
        cpus=found["cpus"] / FIELDS["cpus"][1], shm_size=host_config["ShmSize"], log_size=is_bounded and log_size
    )
    return {name: value or None for name, value in found.items()}
