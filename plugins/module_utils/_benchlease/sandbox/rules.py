"""Every path that a workload is granted, and on whose word."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..cdi.policy import Policy
    from ..cdi.requirements import Requirements
    from .plan import Plan

Table = dict[str, tuple[str, ...]]  # Paths by access.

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
# cuInit names its threads through /proc, Jetson's reads /sys, and NCCL shares memory.
CUDA_COMPAT: Table = {"rw_existing": ("/proc",), "ro": ("/sys",), "rw": ("/dev/shm",)}


class Rule(NamedTuple):
    path: str
    access: str
    origin: str

    @property
    def is_built_in(self) -> bool:
        """These apply where the image has the path; every other rule was asked for, and its path must exist."""
        return self.origin in ("baseline", "cuda_compat")

    @property
    def writes(self) -> bool:
        return "w" in self.access


def _table(table: Table, origin: str) -> list[Rule]:
    return [Rule(path, access, origin) for access, paths in table.items() for path in paths]


def rules_for(plan: Plan, policy: Policy, needs: Requirements | None, places: Table) -> list[Rule]:
    """`places` are the working directory and the home, by access."""
    rules = _table(BASELINE, "baseline") + _table(places, "baseline") if plan["policy"]["baseline"] else []
    rules += [Rule(path, access, "mounts") for path, access in plan["mounts"].items()]
    rules += [Rule(path, "ro", "policy.read_only") for path in policy.read_only]
    rules += [Rule(path, "rw", "policy.read_write") for path in policy.read_write]
    if needs:
        rules += [Rule(n.path, n.access, f"cdi:{n.place.file}") for n in needs.nodes_and_mounts()]
    if plan["cuda_compat"]:
        rules += _table(CUDA_COMPAT, "cuda_compat")
    return list(dict.fromkeys(rules))
