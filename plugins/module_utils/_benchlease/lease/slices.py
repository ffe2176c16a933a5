"""The slice through which a sandbox holds its leases. It outlasts the container's restarts, as their cgroups don't."""

from __future__ import annotations

import os
import time

from ..kernel import cgroup, procfs
from . import units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Lease, Ledger

# How long a slice is empty before the engine is asked, and between two questions.
GRACE_SECONDS = 3


def directory_for(engine: str, name: str) -> str:
    import hashlib

    digest = hashlib.sha256(f"{engine} {name}".encode()).hexdigest()[:16]
    return f"{cgroup.mount_point()}/benchlease.slice/benchlease-{digest}.slice"


def signs_of_life(lease: Lease) -> list[str]:
    """The slice while something runs in it, and the task that is starting or replacing the container."""
    if not lease.sandbox:
        return []
    directory, (boot, starter) = lease.sandbox["slice"], lease.sandbox["starter"].split()
    return [directory] * cgroup.is_populated(directory) + [starter] * (
        boot == procfs.boot_id() and procfs.is_alive(starter)
    )


def review(ledger: Ledger, lease: Lease) -> None:
    """The slice is made here, ahead of systemd, so that it is a member from a container's first instruction."""
    os.makedirs(lease.sandbox["slice"], exist_ok=True)
    if signs_of_life(lease):
        if lease.expires is not None:
            ledger.update(lease, expires=None)
    elif lease.expires is None or time.time() >= lease.expires:
        if lease.expires is not None and _is_stopped_for_good(lease):
            ledger.end(lease, "finished", detail="its container was stopped or removed")
        else:
            ledger.update(lease, expires=time.time() + GRACE_SECONDS)


def _is_stopped_for_good(lease: Lease) -> bool:
    from . import engines

    details = engines.inspect(lease.sandbox["engine"], lease.sandbox["name"])
    if details is None:
        return False
    if not details or not details["HostConfig"]["CgroupParent"].endswith(os.path.basename(lease.sandbox["slice"])):
        return True
    if details["State"]["Running"] or details["State"].get("Restarting"):
        return False
    # Podman answers during a shutdown, and at boot before the unit that restarts its containers has run.
    may_return = details["HostConfig"]["RestartPolicy"]["Name"] in ("always", "unless-stopped")
    return not (may_return and units.systemctl("is-system-running") in ("initializing", "starting", "stopping"))


def leave(ledger: Ledger, lease: Lease) -> None:
    """So that the lease's end stops nothing."""
    try:
        os.rmdir(lease.sandbox["slice"])
    except OSError:  # It is in use, or was never made.
        pass
    ledger.update(lease, sandbox={})


def stop(lease: Lease, seconds: float) -> bool:
    """Whether nothing runs in it any more."""
    directory = lease.sandbox["slice"]
    if not cgroup.destroy(directory, seconds):
        return False
    units.systemctl("stop", os.path.basename(directory))
    return True
