"""Who may do what."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import BenchleaseError
from .bench import Bench
from .lease import Lease


@dataclass(frozen=True)
class Caller:
    uid: int
    name: str
    process: str
    accounts: frozenset[str] = frozenset()  # The users and %groups of the configuration that the caller is or is in.
    is_owner: bool = False  # Root, or without root the user whose ledger it is.

    def is_among(self, accounts: Iterable[str]) -> bool:
        return self.is_owner or not self.accounts.isdisjoint(accounts)


def is_admin(bench: Bench, caller: Caller) -> bool:
    return caller.is_among(bench.config["admins"])


def require_user(bench: Bench, caller: Caller) -> None:
    if not (caller.is_among(bench.config["users"]) or is_admin(bench, caller)):
        hint = "Ask an admin to add you to the role's lease_confine_users."
        raise BenchleaseError("not_allowed", f"{caller.name} isn't one of this bench's users", hint)


def require_admin(bench: Bench, caller: Caller, deed: str) -> None:
    if not is_admin(bench, caller):
        hint = f"This bench's admins are: {', '.join(['root', *bench.config['admins']])}."
        raise BenchleaseError("not_allowed", f"only an admin may {deed}", hint)


def require_holder(caller: Caller, lease: Lease) -> None:
    if lease.uid != caller.uid:
        hint = "Only its holder can use a lease, and only its holder or an admin can release it."
        raise BenchleaseError("not_allowed", f"the lease on {lease.names} belongs to {lease.user}", hint)


def require_member(caller: Caller, lease: Lease) -> None:
    if not lease.is_open_to(caller.uid):
        hint = f"{lease.user} can let you in with: benchlease share {caller.name}"
        raise BenchleaseError("not_allowed", f"the lease on {lease.names} belongs to {lease.user}", hint)


def objection(bench: Bench, caller: Caller, name: str) -> BenchleaseError | None:
    """Why the caller can't lease a target, even while it is free."""
    users = bench.config["targets"][name]["users"]
    if users and not (caller.is_among(users) or is_admin(bench, caller)):
        hint = "An admin can add you to the target's `users`."
        return BenchleaseError("not_allowed", f"{name} is only for {', '.join(users)}", hint)
    return bench.hardware.problem(name)


def require_usable(bench: Bench, caller: Caller, names: Iterable[str]) -> None:
    for name in names:
        if error := objection(bench, caller, name):
            raise error


def require_guard(bench: Bench) -> None:
    if bench.mode.error and bench.config["require_kernel"]:
        raise bench.mode.error.copy()
