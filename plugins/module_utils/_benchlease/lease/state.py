"""What one reconcile found."""

from __future__ import annotations

from . import locks
from .targets import Hardware

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..errors import BenchleaseError
    from .config import Config
    from .faults import Faults
    from .ledger import Lease, Ledger
    from .queue import Obstacle


class Mode:
    """Whether the kernel enforces leases, as read back from it."""

    def __init__(self, reason: str, variant: str | None = None, error: BenchleaseError | None = None) -> None:
        self.variant = variant  # The guard's, if it is attached.
        self.error = error  # Why it isn't, although it should be.
        self.fields = {"mode": "kernel" if variant else "advisory", "reason": reason, "guard": variant}


class BenchState:
    def __init__(self, ledger: Ledger, config: Config, leases: list[Lease], faults: Faults) -> None:
        self._config = config
        self.leases = leases  # The waiting ones too.
        self.faults = faults
        self.hardware = Hardware(config, ledger.places.state)
        self.drains = {name: drain for name, drain in ledger.drains().items() if name in config["targets"]}
        locked = locks.holders(list(config["targets"])) if ledger.places.is_own else {}
        self.foreign_locks = {name: holder for name, holder in locked.items() if holder.own_lease is None}
        self.obstacles: dict[int, Obstacle] = {}
        self.mode = Mode("the guard hasn't been looked at")

    @property
    def held(self) -> list[Lease]:
        return [lease for lease in self.leases if not lease.wants]

    def targets_of(self, lease: Lease) -> list[str]:
        """A lease that is ending may have some that are no longer configured."""
        return [name for name in lease.targets if name in self._config["targets"]]

    def lease(self, lease_id: int) -> Lease | None:
        return next((lease for lease in self.leases if lease.id == lease_id), None)
