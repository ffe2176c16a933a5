"""What every request to the helper starts from: the open ledger, a bench that is reconciled, and who is asking."""

from __future__ import annotations

from ..errors import BenchleaseError
from . import config as configuration
from . import report
from .reconcile import reconcile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .caller import Caller
    from .ledger import Lease, Ledger
    from .openers import Opener


class Desk:
    def __init__(self, ledger: Ledger, caller: Caller) -> None:
        self.ledger = ledger
        self.config = configuration.load(ledger.places)
        self.caller = caller
        self.state = reconcile(ledger, self.config)
        if not caller.may_lease(self.config):  # sudo may have started this helper days ago.
            hint = "Ask an admin to add you to the role's lease_confine_users."
            raise BenchleaseError("not_allowed", f"{caller.name} isn't one of this bench's users", hint)

    def reconcile(self, has_hardware_changed: bool = False) -> None:
        self.state = reconcile(self.ledger, self.config, is_repeat=not has_hardware_changed)

    def configured(self, targets: list[str]) -> list[str]:
        return configuration.configured(self.config, targets)

    def openers(self, names: list[str]) -> list[Opener]:
        from . import openers

        return openers.find({node for name in names for node in self.state.hardware.guarded(name)}, self.config)

    def lease_of(self, token: str) -> Lease:
        for lease in self.state.held:
            if lease.token == token and not (lease.ending or lease.client):
                return lease
        raise report.invalid_token(self.ledger.ending_of(token=token))

    def leases_on(self, targets: list[str]) -> list[Lease]:
        names = set(self.configured(targets))
        return [lease for lease in self.state.held if names.intersection(lease.targets)]

    def leases_in_the_way_of(self, names: list[str]) -> list[Lease]:
        claims = self.state.hardware.claims
        wanted = {claim for name in names for claim in claims(name)}
        return [x for x in self.state.held if any(wanted & claims(name) for name in self.state.targets_of(x))]

    def receipt(self, lease: Lease) -> dict[str, object]:
        hardware = self.state.hardware
        return {
            **self.state.mode.fields,
            "lease": report.lease_report(lease),
            "absent": [thing for name in lease.targets for thing in hardware.absent(name)],
            # Whether its command should be started out of the other cables' sight.
            "has_neighbours": bool(any(map(hardware.cables, lease.targets)) and hardware.other_cables(lease.targets)),
            "env": hardware.variables(lease.targets),
        }

    def refuse_unless_owner(self, lease: Lease, admins_too: bool) -> None:
        if lease.uid != self.caller.uid and not (admins_too and self.caller.is_admin(self.config)):
            raise BenchleaseError(
                "not_allowed",
                f"the lease on {', '.join(lease.targets)} belongs to {lease.user}",
                "Only its holder can use a lease, and only its holder or an admin can release it.",
            )

    def refuse_unless_admin(self, deed: str) -> None:
        if not self.caller.is_admin(self.config):
            hint = f"This bench's admins are: {', '.join(['root', *self.config['admins']])}."
            raise BenchleaseError("not_allowed", f"only an admin may {deed}", hint)

    def refuse_if_faulty(self, lease: Lease) -> None:
        if fault := self.state.faults.by_lease.get(lease.id):
            raise fault

    def refuse_unless_enforced(self) -> None:
        if self.state.mode.error and self.config["require_kernel"]:
            raise self.state.mode.error
