"""Telling the guard which ports are private to which lease, and taking back the spare ports of leases that are over."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..config.target_settings import private_ports_of
from ..kernel import cgroup, network
from . import links

if TYPE_CHECKING:
    from ..config.stored import Config
    from ..rules.bench import Bench
    from .links import Guard

Ports = dict[int, tuple[int, ...]]  # By lease.
Members = list[tuple[int, int]]
PROBE_SECONDS = 5  # Between looks at the spare ports that ended leases have left sockets on.


def _homes(bench: Bench, ports: Ports, members: Members) -> dict[int, list[int]]:
    """For each member cgroup, the leases with private ports that it is in, the innermost first."""
    homes: dict[int, list[int]] = {}
    for lease_id, cgroup_id in members:
        if lease_id in ports:
            homes.setdefault(cgroup_id, []).insert(0, lease_id)
    at_path: dict[str, list[int]] = {}
    ids: dict[str, int | None] = {}
    for lease in map(bench.leases.__getitem__, ports):
        ids.update((run.cgroup, run.cgroup_id) for run in lease.runs)
        others = [*lease.admitted, *([lease.sandbox.slice] if lease.sandbox else [])]
        ids.update((path, cgroup.id_of(path)) for path in others)
        for path in (*lease.own_cgroups(), *lease.admitted):
            at_path.setdefault(path, []).insert(0, lease.id)
    for path, home in ids.items():
        if home in homes:
            around, above = [], path
            while above:
                around += at_path.get(above, [])
                above = above.rpartition("/")[0]
            homes[home] = list(dict.fromkeys(around + homes[home]))
    return homes


class PrivatePorts:
    """Remembers what one guard was told, so that a reconcile with no news costs next to nothing."""

    def __init__(self) -> None:
        self._config: Config | None = None
        self._of_target: dict[str, tuple[int, ...]] = {}
        self._told: tuple[Ports, Members] | None = None
        self._standing: set[int] | None = None
        self._lingering: set[int] = set()
        self._next_probe = 0.0

    def configure(self, config: Config, guard: Guard) -> None:
        if config is self._config:
            return
        of_target = {name: tuple(private_ports_of(target)) for name, target in config["targets"].items()}
        named = {port for target in config["targets"].values() for port in target["ports"]}
        guard.set_roles(set().union(*set(of_target.values())), set(links.SPARE_PORTS) - named)
        self._config, self._of_target = config, of_target

    def of_leases(self, bench: Bench) -> Ports:
        """Only of those that have some, the oldest first."""
        found: Ports = {}
        for lease in sorted(bench.holders(), key=lambda lease: lease.started):
            lists = {self._of_target.get(name, ()) for name in lease.targets}
            if ports := lists.pop() if len(lists) == 1 else tuple(sorted(set().union(*lists))):
                found[lease.id] = ports
        return found

    def enforce(self, bench: Bench, guard: Guard, ports: Ports, members: Members) -> None:
        if (ports, members) != self._told:
            self._told = None
            guard.set_private_ports(ports, _homes(bench, ports, members))
            self._told = None if guard.overflow else (ports, members)
        standing = {lease.id for lease in bench.holders()}
        is_due = bool(self._lingering) and time.monotonic() >= self._next_probe
        if is_due:
            self._lingering.clear()
        if is_due or self._standing is None or not self._standing <= standing:
            self._free_spares(guard, standing)
        self._standing = standing

    def _free_spares(self, guard: Guard, standing: set[int]) -> None:
        """A spare port stays closed while any socket is on it: an admitted service outlives its lease."""
        if not self._lingering:
            self._next_probe = time.monotonic() + PROBE_SECONDS
        moved = guard.moved_ports()
        ended = {spare: origin for spare, origin in moved.items() if origin[0] not in standing}
        for spare in ended.keys() - self._lingering:
            if network.is_unused(spare):
                guard.free_spare(spare, *moved.pop(spare))
            else:
                self._lingering.add(spare)
        affected = {port for _, port in ended.values()}
        by_preference = sorted(moved, key=lambda spare: spare not in ended)
        latest = {moved[spare][1]: spare for spare in by_preference if moved[spare][1] in affected}
        guard.set_latest(latest)
        guard.forget_latest(affected - latest.keys())
