"""A simple model of leases, to compare the rules and a real bench with."""

import subprocess
from dataclasses import dataclass

NAMES = ("a", "b", "c")


@dataclass(eq=False)
class Lease:
    user: str
    targets: list[str]
    waits: bool = True
    token: str = ""
    login: subprocess.Popen | None = None


class Model:
    """The rules as the manual has them."""

    def __init__(self):
        self.leases, self.drained, self.configured, self.closed = [], set(), set(NAMES), set()

    def held(self):
        return [lease for lease in self.leases if not lease.waits]

    def holder_of(self, name):
        return next((lease for lease in self.held() if name in lease.targets), None)

    def serve(self):
        taken = self.drained | {name for lease in self.held() for name in lease.targets}
        for lease in (lease for lease in self.leases if lease.waits):
            lease.waits = not taken.isdisjoint(lease.targets)
            if self.drained.isdisjoint(lease.targets):
                taken |= set(lease.targets)

    def ask(self, lease, may_wait):
        if not self.configured.issuperset(lease.targets):
            return "unknown_target"
        self.leases.append(lease)
        self.serve()
        if lease.waits and not may_wait:
            self.leases.remove(lease)
            return "busy"
        return "waiting" if lease.waits else "holding"

    def end(self, *leases):
        self.leases = [lease for lease in self.leases if lease not in leases]
        self.serve()

    def allows(self, name, inside=None):
        if inside and name in self.configured:
            return name in inside.targets
        return name not in self.configured or not (self.holder_of(name) or name in self.closed)
