"""A bench for the tests of rules: a clock that moves when told, and processes that live until told."""

import itertools
from dataclasses import replace

import pytest

from plugins.module_utils._benchlease.config.settings import checked_config
from plugins.module_utils._benchlease.errors import BenchleaseError
from plugins.module_utils._benchlease.protocol import requests
from plugins.module_utils._benchlease.rules import cables, chores, deadlines, gpus, holding, idleness, queue, taking
from plugins.module_utils._benchlease.rules.bench import Bench, Clock
from plugins.module_utils._benchlease.rules.lease import Run, State
from plugins.module_utils._benchlease.rules.permissions import Caller
from plugins.module_utils._benchlease.rules.targets import Hardware, Scan

UIDS = {"root": 0, "alice": 1000, "bob": 1001, "carol": 1002}
TARGETS = {name: {"devices": [f"/dev/lab/{name}"], "tags": ["pool"]} for name in ("arty", "kv260")}


class FakeBench(Bench):
    def __init__(self, **settings):
        super().__init__(None, Clock(1e9, "first", 1e9 - 100), alive=set())
        self._pids = itertools.count(100)
        self.configure(**settings)

    @staticmethod
    def config_with(targets, **settings):
        return checked_config({"users": ["alice", "bob"], "targets": targets} | settings)

    def configure(self, **settings):
        """Each path under /dev/lab is there, and is a device of its own."""
        config = self.config_with(**{"targets": TARGETS} | settings)
        paths = sorted({path for target in config["targets"].values() for path in target["devices"] if "/lab/" in path})
        self.hardware = Hardware(config, Scan(paths={path: (False, 240, n) for n, path in enumerate(paths)}))
        self.settle()

    def caller(self, user):
        """A new process."""
        self.alive.add(process := f"{next(self._pids)}@1")
        return Caller(UIDS[user], user, process, frozenset([user, f"%{user}"]), user == "root")

    def settle(self):
        """What the keeper does, on a bench whose processes die at once."""
        deadlines.restart_ttls(self)
        deadlines.end_lapsed(self)
        for lease in self.holders():
            self.drop_runs(lease, deadlines.runs_to_stop(self, lease))
        chores.advance(self)
        cables.follow(self)
        queue.serve(self)
        gpus.keep(self)
        idleness.follow(self)

    def wait(self, seconds):
        self.clock = replace(self.clock, now=self.clock.now + seconds)
        self.settle()

    def kill(self, process):
        self.alive.discard(process)
        self.settle()

    def ask(self, user, *targets, ttl=None, **more):
        """Returns the lease's id. With a `ttl`, it is one from `acquire`."""
        caller, token = self.caller(user), f"{self.last_id:032x}"
        kind = requests.Run if ttl is None else requests.Acquire
        wish = kind(targets=targets, ttl=ttl, token=token, **more)
        lease = taking.ask(self, caller, wish, taking.candidates(self, caller, wish))
        self.settle()
        return lease.id

    def claim(self, number):
        lease = self.leases[number]
        caller = replace(self.caller(lease.user), process=lease.client)
        taking.require_claimable(self, caller, lease)
        taking.let_in(self, caller, lease, None)
        return self.leases[number]

    def take(self, user, *targets, **more):
        return self.claim(self.ask(user, *targets, **more))

    def start_command(self, lease, joiner=None):
        """Returns its process."""
        process = (caller := self.caller(joiner or lease.user)).process
        run = Run(1, f"/{process}", self.clock.boot, process, process, caller.name, is_joined=bool(joiner))
        taking.require_claimable(self, caller, self.leases[lease.id])
        taking.let_in(self, caller, self.leases[lease.id], run)
        return process

    def release(self, user, lease, is_inside=False, **request):
        holding.release(self, self.caller(user), self.leases[lease.id], requests.Release(**request), is_inside)

    def state_of(self, number):
        return self.leases[number].state if number in self.leases else State.GONE

    def obstacle_of(self, number):
        return queue.obstacles(self, self.leases.values())[number].text

    def last_event(self):
        return self.events[-1].event, self.events[-1].detail


def refusal(rule, *arguments, **more):
    """The error's code and message."""
    with pytest.raises(BenchleaseError) as raised:
        rule(*arguments, **more)
    return f"{raised.value.code}: {raised.value.msg}"
