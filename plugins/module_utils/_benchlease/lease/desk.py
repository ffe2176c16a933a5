"""What a caller can ask for: take, enter, release and list leases."""

from __future__ import annotations

from ..errors import BenchleaseError
from . import report
from .handover import Entry, refuse_if_open
from .reconcile import mode_of, reconcile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .caller import Caller
    from .config import Config
    from .ledger import Lease, Ledger, Run

MAX_RUNS = 64


class Desk:
    def __init__(self, ledger: Ledger, config: Config, caller: Caller) -> None:
        self._ledger = ledger
        self._config = config
        self._caller = caller
        self._reconcile()

    def _reconcile(self) -> None:
        self._ledger.commit()
        self._state = reconcile(self._ledger, self._config)

    def status(self) -> dict[str, object]:
        return report.bench_report(self._config, self._state)

    def acquire(self, targets: list[str], label: str, purpose: str, ttl: int) -> dict[str, object]:
        lease = self._add_lease(targets, label, purpose, ttl)
        return {**self._hand_over(lease), "token": lease.token}

    def run(self, targets: list[str], label: str, purpose: str, token: str, pid: int) -> dict[str, object]:
        """Put process `pid` into the token's lease if that has the targets, or else into a new one."""
        command = self._caller.own_ancestor(pid)
        names = set(self._configured(targets))
        if not names or any(lease.token == token and names <= set(lease.targets) for lease in self._state.leases):
            lease = self._lease_of(token)
            self._refuse_unless_owner(lease, admins_too=False)
            self._refuse_unless_enforced()
            with self._entry(lease, command):
                self._reconcile()
            return self._receipt(lease)
        return self._hand_over(self._add_lease(targets, label, purpose, None), command)

    def release(self, targets: list[str], token: str) -> dict[str, object]:
        names = set(self._configured(targets))
        leases = [x for x in self._state.leases if names & set(x.targets)] if names else [self._lease_of(token)]
        released = [report.lease_report(lease) for lease in leases]
        for lease in leases:
            self._refuse_unless_owner(lease, admins_too=True)
            self._ledger.end(lease)
        self._reconcile()
        for lease in self._state.leases:
            if any(lease.id == ended.id for ended in leases):
                raise BenchleaseError(
                    "busy",
                    f"{', '.join(lease.targets)} isn't free yet: a killed process of the lease hasn't ended",
                    "It is probably stuck in a driver. The lease ends by itself when the process does.",
                )
        return {"released": released}

    def _configured(self, targets: list[str]) -> list[str]:
        """The configured names, however they were capitalised, once each."""
        known = {name.lower(): name for name in self._config["targets"]}
        for name in targets:
            if name.lower() not in known:
                raise BenchleaseError(
                    "unknown_target",
                    f"this bench has no target named {name}",
                    f"Its targets are: {', '.join(known.values()) or 'none'}.",
                )
        return sorted({known[name.lower()] for name in targets})

    def _lease_of(self, token: str) -> Lease:
        for lease in self._state.leases:
            if lease.token == token and not lease.ending:
                return lease
        raise BenchleaseError(
            "invalid_token",
            "the token's lease has expired or was released, or is on another bench",
            "Take a new one: export BENCHLEASE_TOKEN=$(benchlease acquire TARGET)",
        )

    def _refuse_unless_owner(self, lease: Lease, admins_too: bool) -> None:
        if lease.uid != self._caller.uid and not (admins_too and self._caller.is_admin(self._config)):
            raise BenchleaseError(
                "not_allowed",
                f"the lease on {', '.join(lease.targets)} belongs to {lease.user}",
                "Only its holder can use a lease, and only its holder or an admin can release it.",
            )

    def _refuse_unless_enforced(self) -> None:
        if self._state.guard_error and self._config["require_kernel"]:
            raise self._state.guard_error

    def _add_lease(self, targets: list[str], label: str, purpose: str, ttl: int | None) -> Lease:
        names = self._configured(targets)
        self._refuse_unless_enforced()
        hardware = self._state.hardware
        held = [
            (name, hardware.claims(name), lease)
            for lease in self._state.leases
            for name in lease.targets
            if name in self._config["targets"]
        ]
        for name in names:
            hardware.refuse_ambiguous(name)
            claims = hardware.claims(name)
            for other, other_claims, lease in held:
                if claims & other_claims:
                    subject = name if other == name else f"{name} shares hardware with {other}, which"
                    raise BenchleaseError(
                        "busy",
                        f"{subject} is leased by {report.summary(lease)}",
                        "Try again later, or ask the holder. See: benchlease status",
                    )
        return self._ledger.add_lease(names, self._caller.uid, self._caller.name, label, purpose, ttl)

    def _entry(self, lease: Lease, command: str) -> Entry:
        if len(lease.runs) >= MAX_RUNS:
            raise BenchleaseError("busy", f"{MAX_RUNS} commands run in this lease already", "Let some end first.")
        entry = Entry(lease, command)
        self._ledger.add_run(lease, entry.run)
        return entry

    def _hand_over(self, lease: Lease, command: str | None = None) -> dict[str, object]:
        try:
            if command:
                with self._entry(lease, command) as run:
                    self._close_to_others(lease, run)
            else:
                self._close_to_others(lease, None)
        except Exception:
            self._ledger.end(lease)
            self._reconcile()
            raise
        return self._receipt(lease)

    def _close_to_others(self, lease: Lease, run: Run | None) -> None:
        """Guard first and look second, so that no open falls between the two."""
        self._reconcile()
        self._refuse_unless_enforced()
        refuse_if_open(lease, self._state.hardware, run)

    def _receipt(self, lease: Lease) -> dict[str, object]:
        absent = [thing for name in lease.targets for thing in self._state.hardware.absent(name)]
        return {**mode_of(self._state.guard_error), "lease": report.lease_report(lease), "absent": absent}
