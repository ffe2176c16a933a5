"""The stress run itself. Runs on a bench as root, and prints what its clients and rogues saw, as JSON."""

import collections
import glob
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

LEASES, CLIENTS, SEED = map(int, sys.argv[1:])
USERS = ("alice", "bob", "carol")
TARGETS = ("t0", "t1", "t2", "t3")
SECONDS_BETWEEN_KILLS = 0.4

# It prints the time while it has its devices open. With an argument, so does a daemon that only the lease's end stops.
# A `polite` one goes on for a moment after SIGTERM, and a `stubborn` one until it is killed.
HOLDER = """
for name in $BENCHLEASE_TARGETS; do exec {device}<>/dev/lab/$name || exit 99; done
stamp() { echo "$EPOCHREALTIME $BENCHLEASE_TARGETS"; read -t 0.005 -u $device; }
[ "$1" != stubborn ] || { trap '' HUP TERM; while :; do stamp; done & }
[ "$1" != polite ] || (trap 'stamp; stamp; exit' TERM; while :; do stamp; done) &
stamp; stamp; stamp; exit 0
"""
ROGUE = """
import json, os, select, sys, time
opens, denials = [], 0
while not select.select([0], [], [], 0.004)[0]:
    for name in sys.argv[1:]:
        start = time.time()
        try:
            os.close(os.open(f"/dev/lab/{name}", os.O_RDONLY | os.O_NOCTTY))
            opens.append((name, start, time.time()))
        except PermissionError:
            denials += 1
json.dump({"opens": opens, "denials": denials}, sys.stdout)
"""

requests: list[dict[str, Any]] = []
kills: collections.Counter[str] = collections.Counter()
running: set[subprocess.Popen[str]] = set()


def start(user: str, *command: str) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
    return subprocess.Popen([*as_user, *command], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, cwd="/")


def follow(process: subprocess.Popen[str], request: dict[str, Any]) -> str:
    """Notes what it says until all of it has ended, and returns its last line."""
    line = ""
    with process:
        for line in process.stdout or ():
            if line[0].isdigit() and "." in line:
                stamp, *request["held"] = line.split()
                request.setdefault("first", float(stamp))
                request["last"] = float(stamp)
            elif "waiting: " in line:
                request.setdefault("queued", time.time())
            elif line.endswith("]\n"):
                request["error"] = line.strip()
    request["status"] = process.returncode
    return line.strip()


def lease(user: str, dice: random.Random) -> dict[str, Any]:
    named = dice.sample(TARGETS, dice.choice([0, 1, 1, 1, 1, 2]))
    wish = [*(named or ["--tag", "any"]), "--timeout", "5m"]
    holder = ["--", "bash", "-c", HOLDER, "holder", *dice.choices(["", "polite", "stubborn"], [75, 23, 2])]
    request: dict[str, Any] = {"user": user, "named": named, "asked": time.time()}
    if dice.random() < 0.85:
        running.add(process := start(user, "benchlease", "run", *wish, *holder))
        follow(process, request)
        running.discard(process)
        return request
    token = f"/tmp/token-{threading.get_ident()}"
    follow(start(user, "benchlease", "acquire", *wish, "--ttl", "1m", "--token-file", token), request)
    if request["status"] == 0:
        follow(start(user, "benchlease", "run", "--token-file", token, *holder[:-1]), request)
        release: dict[str, Any] = {}
        follow(start(user, "benchlease", "release", "--token-file", token), release)
        request.update({"error": release["error"]} if "error" in release else {})
    return request


def is_over() -> bool:
    return sum("first" in request for request in requests) >= LEASES


def client(number: int) -> None:
    dice = random.Random(SEED * 1000 + number)
    while not is_over():
        requests.append(lease(USERS[number % len(USERS)], dice))


def victims() -> dict[str, list[int]]:
    """By kind."""
    found: dict[str, list[int]] = {"runner": [process.pid for process in list(running)]}
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            words = (directory / "cmdline").read_text().split("\0")
            if words[0] == "bash" and "holder" in words:
                found.setdefault("holder", []).append(int(directory.name))
            elif words[2] in ("/usr/lib/benchlease/helper", "/usr/lib/benchlease/keeper") and "python" in words[0]:
                found.setdefault(os.path.basename(words[2]), []).append(int(directory.name))
    return found


def kill_at_random() -> None:
    dice = random.Random(SEED)
    while not is_over():
        time.sleep(dice.uniform(0, 2 * SECONDS_BETWEEN_KILLS))
        if found := {kind: pids for kind, pids in victims().items() if pids}:
            kind = dice.choice(sorted(found))
            with suppress(ProcessLookupError):
                os.kill(dice.choice(found[kind]), signal.SIGKILL)
                kills[kind] += 1


def leftovers() -> list[str]:
    """Without a command, since each would tidy up."""
    sys.path += glob.glob("/usr/lib/benchlease/*/")
    from _benchlease.config import locations, stored  # type: ignore[import-not-found]
    from _benchlease.guard.links import Guard  # type: ignore[import-not-found]

    attached = Guard.attached(stored.load(locations.SYSTEM))
    found = [f"an entry in the map {name}" for name in ("nodes", "members") for _ in attached._items(name)]
    with closing(sqlite3.connect("file:/var/lib/benchlease/ledger.sqlite3?mode=ro", uri=True)) as ledger:
        found += [f"lease {number}" for (number,) in ledger.execute("SELECT id FROM leases")]
    files = "find /sys/fs/cgroup /run -name 'benchlease-*' 2>&-; systemctl list-units --all -q 'benchlease-*'"
    return found + subprocess.getoutput(files).splitlines()


def main() -> None:
    for name in TARGETS:  # Terminals, since they are real devices that nothing else uses.
        _, device = os.openpty()
        os.fchmod(device, 0o666)
        os.symlink(os.ttyname(device), f"/dev/lab/{name}")
        os.close(device)
    targets = {name: {"devices": [f"/dev/lab/{name}"], "tags": ["any"]} for name in TARGETS}
    Path("/run/stress.json").write_text(json.dumps({"users": USERS, "targets": targets, "grace": "1s"}))
    subprocess.run(["/srv/bin/benchlease", "confine", "install", "--config", "/run/stress.json"], stdout=2, check=True)

    rogues = [start(user, "python3", "-c", ROGUE, *TARGETS) for user in ("root", "alice")]
    threads = [threading.Thread(target=client, args=(number,)) for number in range(CLIENTS)]
    for thread in threads:
        thread.start()
    kill_at_random()
    for thread in threads:
        thread.join()
    deadline = time.monotonic() + 30
    while (left := leftovers()) and time.monotonic() < deadline:
        time.sleep(0.2)
    time.sleep(0.1)  # So that the rogues show that they can get in.
    seen = [json.loads(rogue.communicate("stop")[0]) for rogue in rogues]
    json.dump({"requests": requests, "rogues": seen, "kills": kills, "leftovers": left}, sys.stdout)


main()
