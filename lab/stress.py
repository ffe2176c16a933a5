"""Clients fight over four targets while processes are killed and rogues try to get in. Only they are believed."""

import argparse
import bisect
import collections
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import Bench, LabError, new_bench, playbooks, progress, python
from .releases import another_release

Seen = dict[str, Any]
DENIED = 99
SETTLED = 1000  # Leases.
MOST_GROWTH = 1.1


def _upgrade(bench: Bench, other: str) -> None:
    """To this release by the role, after going back to another. A keeper that is killed as it starts fails a run."""
    variables = bench.run("cat /run/stress.json").stdout
    bench.run(f"for _ in 1 2 3 4 5; do {other} confine install --config /run/stress.json && exit; done; false")
    runs = (playbooks.attempt(bench, playbooks.SITE, "-e", variables) for _ in range(5))
    if all(run.returncode for run in runs):
        raise LabError("the role failed five times")


def stress(name: str, leases: int, clients: int, seed: int, minutes: int = 240, upgrades: bool = True) -> Seen:
    with new_bench(name) as bench, tempfile.TemporaryFile("w+") as result:
        bench.run("lab-import-busybox")
        python.install_wheel(bench)
        other, upgraded, errors = another_release(bench), 0, ""
        command = bench.ssh_command(f"python3 - {leases} {clients} {seed} {minutes} {other} {python.VENV}/bin/python")
        with (
            Path(__file__).with_name("stress_on_bench.py").open() as script,
            subprocess.Popen(command, stdin=script, stdout=result, stderr=subprocess.PIPE, text=True) as process,
        ):
            for line in process.stderr or ():
                if not line.startswith("upgrade at"):
                    errors += line
                elif upgrades:
                    progress(f"The role runs an {line.strip()}")
                    _upgrade(bench, other)
                    upgraded += 1
        if process.returncode or "Traceback" in errors:
            raise LabError(errors)
        result.seek(0)
        return {**json.load(result), "upgrades": upgraded}


def faults(seen: Seen) -> Iterator[str]:
    holdings = sorted((request for request in seen["requests"] if "first" in request), key=lambda r: r["first"])
    for target in sorted({name for request in holdings for name in request["held"]}):
        held = [request for request in holdings if target in request["held"]]
        for earlier, later in itertools.pairwise(held):
            if later["first"] <= earlier["last"]:
                yield f"two holders of {target}: {earlier} and {later}"
        yield from _intrusions(target, held, seen["rogues"])
        yield from _hooks_in_a_lease(target, held, seen["hooks"].get(target, []))
        # A request that waits out a drain holds nobody up.
        yield from _overtakings(target, [x for x in held if seen["hooks"].keys().isdisjoint(x["named"])])
    for request in seen["requests"]:
        has_failed = "error" in request and not request["error"].endswith("[hook_failed]")
        if request["status"] == DENIED or has_failed:
            yield f"a client was let down: {request}"
    yield from (f"a rogue reached port {port}" for rogue in seen["rogues"] for port in rogue["connects"])
    if (grown := _growth(seen)) and any(late > early * MOST_GROWTH for early, late in zip(*grown, strict=True)):
        yield f"the keeper grew from {grown[0]} to {grown[1]}, in KiB and descriptors"
    if not all(rogue["opens"] and rogue["denials"] for rogue in seen["rogues"]):
        yield "a rogue was never denied, or couldn't open even a free device"
    yield from (f"left over: {thing}" for thing in seen["leftovers"])


def _growth(seen: Seen) -> list[tuple[float, ...]]:
    """The first keeper's median memory and descriptors, just after it has settled and before it is killed."""
    samples = [sample[1:] for sample in seen["growth"] if sample[0] >= SETTLED]
    parts = (samples[: len(samples) // 5], samples[-(len(samples) // 5) :]) if len(samples) >= 5 else ()
    return [tuple(map(statistics.median, zip(*part, strict=True))) for part in parts]


def _hooks_in_a_lease(target: str, held: list[Seen], stamps: list[str]) -> Iterator[str]:
    if "denied" in stamps:
        yield f"a hook was denied {target}"
    opens = [(target, float(stamp), float(stamp)) for stamp in stamps if stamp != "denied"]
    yield from (fault.replace("rogue", "hook", 1) for fault in _intrusions(target, held, [{"opens": opens}]))


def _intrusions(target: str, held: list[Seen], rogues: list[Seen]) -> Iterator[str]:
    firsts = [request["first"] for request in held]
    for name, start, end in (opened for rogue in rogues for opened in rogue["opens"]):
        index = bisect.bisect(firsts, start)
        if name == target and index and end <= held[index - 1]["last"]:
            yield f"a rogue opened {target} at {start}, during {held[index - 1]}"


def _overtakings(target: str, held: list[Seen]) -> Iterator[str]:
    """Whoever had heard that it waits for a target gets it ahead of all who asked after that."""
    latest_asked = 0.0
    for request in held:
        if target in request["named"] and request.get("queued", latest_asked) < latest_asked:
            yield f"a waiter for {target} was overtaken: {request}"
        latest_asked = max(latest_asked, request["asked"])


def summary(seen: Seen) -> str:
    requests = seen["requests"]
    waits = sorted(request["first"] - request["asked"] for request in requests if "first" in request)
    errors = collections.Counter(re.findall(r"\[(\w+)\]$", "\n".join(r.get("error", "") for r in requests), re.M))
    seconds = max(request["asked"] for request in requests) - min(request["asked"] for request in requests)
    denials, opens = (sum(r["denials"] for r in seen["rogues"]), sum(len(r["opens"]) for r in seen["rogues"]))
    return (
        f"{len(waits)} leases of {len(requests)} requests in {seconds:.0f} s; refusals: {dict(errors)}\n"
        f"the median wait was {waits[len(waits) // 2]:.1f} s, and the longest {waits[-1]:.1f} s\n"
        f"by their way: {dict(collections.Counter(request['way'] for request in requests if 'first' in request))}\n"
        f"killed: {seen['kills']}; hooks run: {sum(map(len, seen['hooks'].values()))}; upgrades: {seen['upgrades']}\n"
        f"the keeper's KiB and descriptors, early and late: {_growth(seen)}\n"
        f"the rogues were denied {denials} times, and opened a device {opens} times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.stress", description=__doc__)
    for option, default in (("--leases", 20_000), ("--clients", 64), ("--seed", 1), ("--minutes", 240)):
        parser.add_argument(option, type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    progress(f"Running {options.clients} clients until they have had {options.leases} leases, or time is up")
    seen = stress("stress", options.leases, options.clients, options.seed, options.minutes)
    found = list(faults(seen))
    print(summary(seen), *found, f"{len(found)} faults", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
