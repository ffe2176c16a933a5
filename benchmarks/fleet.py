"""Fifty benches at once. They share this machine's cores, so each ratio is one of all the work done."""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lab import Bench, LabError, playbooks, progress, releases
from lab.fleet import Fleet
from lab.host import COMMAND, run
from plugins.module_utils._benchlease.config.locations import HELPER

from .plays import OUR_ROLE, role
from .timing import Comparison, medians

SIZE = 50
FORKS = "--forks=10"
# A Python start, and the helper through sudo with nothing to do.
LEAST = f"/usr/bin/python3 -IS -c pass; sudo -n {HELPER} </dev/null"


def _ssh(benches: list[Bench], command: str) -> None:
    logins = [subprocess.Popen(b.ssh_command(command, "alice"), stdin=subprocess.DEVNULL) for b in benches]
    if any([login.wait() for login in logins]):  # noqa: C419 - it waits for all
        raise LabError("a login failed")


def _benchlease(benches: list[Bench], verb: str, *words: str) -> None:
    if "unreachable" in run(*COMMAND, verb, f"--host={','.join(b.name for b in benches)}", *words):
        raise LabError("a bench didn't answer")


def compare_plays(_: Bench) -> Iterator[Comparison]:
    progress(f"Booting {SIZE} benches")
    with Fleet("many", SIZE) as fleet:
        progress("Timing the role on them")
        ours, theirs = medians(1, role(fleet, OUR_ROLE, FORKS), role(fleet, "conventional", FORKS))
        yield Comparison(f"the role, unchanged, {SIZE} benches", ours, "a conventional 12-task role", theirs, goal=5)
        playbook, ping = medians(
            2,
            partial(playbooks.play, fleet, "benchlease.confine.status", FORKS),
            partial(run, "ansible", "all", "-i", fleet.inventory, FORKS, "-m", "ping"),
        )
        yield Comparison(f"the playbook `status`, {SIZE} benches", playbook, "`ping`, the floor", ping)


def compare_commands(_: Bench) -> Iterator[Comparison]:
    """The lab's logins have the cheapest key exchange, which leaves the most to us."""
    progress(f"Booting {SIZE} benches")
    with Fleet("many", SIZE) as fleet:
        os.environ["BENCHLEASE_SSH"] = f"ssh -F {fleet.ssh_config} -l alice"
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(releases.install, fleet.benches))
        progress("Timing the command on them")
        for benches, goal in ((fleet.benches[:3], 1 / 2), (fleet.benches, None)):
            status, leased, floor, least = medians(
                max(5, 60 // len(benches)),
                partial(_benchlease, benches, "status"),
                partial(_benchlease, benches, "run", "--tag", "zynqmp", "--", "true"),
                partial(_ssh, benches, "true"),
                partial(_ssh, benches, LEAST),
            )
            yield Comparison(f"`status`, {len(benches)} benches", status, "parallel `ssh true`", floor, 1 / 1.3)
            yield Comparison(
                f"the least way to the keepers, {len(benches)} benches", least, "parallel `ssh true`", floor
            )
            yield Comparison(f"`run --tag`, {len(benches)} benches", leased, "parallel `ssh true`", floor, goal)
