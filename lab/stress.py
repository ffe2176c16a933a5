"""Clients fight over four targets while processes are killed and rogues try the devices. Only they are believed."""

import argparse
import bisect
import collections
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import LabError, new_bench, progress
from .releases import this_release

Seen = dict[str, Any]
DENIED = 99


def stress(name: str, leases: int, clients: int, seed: int) -> Seen:
    with new_bench(name) as bench:
        this_release(bench)
        command = bench.ssh_command(f"python3 - {leases} {clients} {seed}")
        script = Path(__file__).with_name("stress_on_bench.py").read_text()
        done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if done.returncode or "Traceback" in done.stderr:
        raise LabError(done.stderr)
    return dict(json.loads(done.stdout))


def faults(seen: Seen) -> Iterator[str]:
    holdings = sorted((request for request in seen["requests"] if "first" in request), key=lambda r: r["first"])
    for target in sorted({name for request in holdings for name in request["held"]}):
        held = [request for request in holdings if target in request["held"]]
        for earlier, later in itertools.pairwise(held):
            if later["first"] <= earlier["last"]:
                yield f"two holders of {target}: {earlier} and {later}"
        yield from _intrusions(target, held, seen["rogues"])
        yield from _overtakings(target, held)
    for request in seen["requests"]:
        if request["status"] == DENIED or "error" in request:
            yield f"a client was let down: {request}"
    if not all(rogue["opens"] and rogue["denials"] for rogue in seen["rogues"]):
        yield "a rogue was never denied, or couldn't open even a free device"
    yield from (f"left over: {thing}" for thing in seen["leftovers"])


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
        f"killed: {seen['kills']}\n"
        f"the rogues were denied {denials} times, and opened a device {opens} times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lab.stress", description=__doc__)
    for option, default in (("--leases", 5000), ("--clients", 32), ("--seed", 1)):
        parser.add_argument(option, type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    progress(f"Running {options.clients} clients until they have had {options.leases} leases")
    seen = stress("stress", options.leases, options.clients, options.seed)
    found = list(faults(seen))
    print(summary(seen), *found, f"{len(found)} faults", sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
