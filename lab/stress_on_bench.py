"""The stress run itself. Runs on a bench as root, and prints what its clients and rogues saw, as JSON."""

from __future__ import annotations

import collections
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

LEASES, CLIENTS, SEED, MINUTES = map(int, sys.argv[1:5])
INSTALL, PYTHON = sys.argv[5:]
STARTED = time.monotonic()
USERS = ("alice", "bob", "carol")
TARGETS = ("t0", "t1", "t2", "t3")
HOOKED = "t3"
SECONDS_BETWEEN_KILLS = 0.4 if LEASES < 1000 else 1  # A short run needs its kills sooner.
CALM_SHARE = 0.4  # Of the leases. Until then one keeper lives, so that its growth would show.
LEDGER = "file:/var/lib/benchlease/ledger.sqlite3?mode=ro"
SETTINGS, HOOK_LOG = "/run/stress.json", "/run/stress-hooks"
# It notes when it had the device open. Now and then it fails, or hangs.
HOOK = f"""exec 3<>/dev/lab/{HOOKED} && echo $EPOCHREALTIME >>{HOOK_LOG} || echo denied >>{HOOK_LOG}
case $((RANDOM % 200)) in 0) sleep 1h ;; 1 | 2) exit 1 ;; esac"""
# The bench's own bash and terminals, in a container.
IN_A_CONTAINER = [
    *("docker", "run", "--rm", "--network=none", "--env=BENCHLEASE_TARGETS", "--device-cgroup-rule=c 136:* rw"),
    *(f"--volume={path}:{path}" for path in ("/usr", "/lib", "/lib64", "/dev/lab", "/dev/pts")),
    *("lab/busybox", "/usr/bin/env", "PATH=/usr/bin"),
]

# It prints the time while it has its devices open. With an argument, so does a daemon that only the lease's end stops.
# A `polite` one goes on for a moment after SIGTERM, and a `stubborn` one until it is killed.
HOLDER = """
for name in $BENCHLEASE_TARGETS; do exec {device}<>/dev/lab/$name || exit 99; done
stamp() { echo "$EPOCHREALTIME $BENCHLEASE_TARGETS"; read -t 0.005 -u $device; }
[ "$1" != stubborn ] || { trap '' HUP TERM; while :; do stamp; done & }
[ "$1" != polite ] || (trap 'stamp; stamp; exit' TERM; while :; do stamp; done) &
stamp; stamp; stamp; exit 0
"""
# Takes leases for itself, one for each line. Each time, it must reach its own server on a private port.
PYTHON_CLIENT = """
import benchlease, logging, socket, sys, time
logging.basicConfig(level=logging.INFO, stream=sys.stdout)
for line in sys.stdin:
    try:
        with benchlease.lease(*line.split(), tag=() if line.split() else "any", timeout="10m") as held:
            devices = [open(f"/dev/lab/{name}", "rb", 0) for name in held.targets]
            print(time.time(), *held.targets, flush=True)
            with socket.create_server(("127.0.0.1", 3333)) as server, socket.create_connection(("127.0.0.1", 3333)):
                server.settimeout(60)
                server.accept()[0].close()
                time.sleep(0.005)
            print(time.time(), *held.targets, flush=True)
    except benchlease.BenchleaseError as error:
        print(f"{error.msg} [{error.code}]")
    except OSError as error:
        print(f"{error} [in_the_lease]")
    print("done", flush=True)
"""
ROGUE = """
import json, os, select, socket, sys, time
opens, denials, connects, rounds = [], 0, [], 0
while not select.select([0], [], [], 0.02)[0]:
    rounds += 1
    if not rounds % 8:
        listening = [line.split() for line in open("/proc/net/tcp") if line.split()[3] == "0A"]
        for port in {3333, *(port for row in listening if (port := int(row[1][-4:], 16)) >= 62200)}:
            with socket.socket() as client:
                client.settimeout(0.05)
                connects += [port] * (client.connect_ex(("127.0.0.1", port)) == 0)
    for name in sys.argv[1:]:
        start = time.time()
        try:
            os.close(os.open(f"/dev/lab/{name}", os.O_RDONLY | os.O_NOCTTY))
            opens.append((name, start, time.time()))
        except PermissionError:
            denials += 1
json.dump({"opens": opens, "denials": denials, "connects": connects}, sys.stdout)
"""

requests: list[dict[str, Any]] = []
kills: collections.Counter[str] = collections.Counter()
running: dict[subprocess.Popen[str], str] = {}  # With its kind.
held: collections.Counter[str] = collections.Counter()  # By the way in which the lease was used.
growth: list[tuple[int, int, int]] = []  # The leases so far, and the keeper's memory in KiB and its descriptors.


def start(user: str, *command: str) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
    return subprocess.Popen([*as_user, *command], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, cwd="/")


def hear(process: subprocess.Popen[str], request: dict[str, Any]) -> str:
    """Notes what it says until it is done or all of it has ended, and returns its last line."""
    line = ""
    for line in process.stdout or ():
        if line[0].isdigit() and "." in line:
            stamp, *request["held"] = line.split()
            request["first"] = min(float(stamp), request.get("first", float("inf")))
            request["last"] = max(float(stamp), request.get("last", 0))
        elif "waiting: " in line:
            request.setdefault("queued", time.time())
        elif line.endswith("]\n"):
            request["error"] = line.strip()
        elif line == "done\n":
            break
    return line.strip()


def command(user: str, request: dict[str, Any], *words: str, kind: str = "") -> None:
    """With a `kind`, it may be killed."""
    with start(user, "benchlease", *words) as process:
        if kind:
            running[process] = kind
        last_line = hear(process, request)
        running.pop(process, None)
    request["status"] = process.returncode
    if 0 < process.returncode < 128:  # Anything else is a signal's doing.
        request.setdefault("error", last_line)


def with_a_token(user: str, request: dict[str, Any], wish: list[str], holder: list[str], guest: str) -> None:
    token = ["--token-file", f"/tmp/token-{threading.get_ident()}"]
    command(user, request, "acquire", *wish, "--ttl", "5m", *token)
    if request["status"]:
        return
    command(user, request, "run", *token, "--", *holder)
    if guest and "held" in request:
        command(user, request, "share", guest, *token)
        command(guest, request, "run", "--join", request["held"][0], "--", *holder, kind="guest")
    release: dict[str, Any] = {}
    command(user, release, "release", *token)
    request.update({"error": release["error"]} if "error" in release else {})


def lease(user: str, dice: random.Random, program: subprocess.Popen[str] | None) -> dict[str, Any]:
    named = dice.sample(TARGETS, dice.choice([0, 1, 1, 1, 1, 2]))
    wish, holder = [*(named or ["--tag", "any"]), "--timeout", "10m"], ["bash", "-c", HOLDER, "holder"]
    way = "python" if program else dice.choices(["run", "token", "guest", "container"], [80, 10, 7, 3])[0]
    request: dict[str, Any] = {"user": user, "named": named, "way": way, "asked": time.time(), "status": 0}
    if program:
        with suppress(BrokenPipeError):
            os.write(program.stdin.fileno() if program.stdin else -1, f"{' '.join(named)}\n".encode())
        if hear(program, request) != "done":
            request["status"] = program.wait()
    elif way in ("token", "guest"):
        with_a_token(user, request, wish, holder, USERS[USERS.index(user) - 1] * (way == "guest"))
    else:
        manner = dice.choices(["", "polite", "stubborn"], [75, 23, 2])
        command(
            user, request, "run", *wish, "--", *IN_A_CONTAINER * (way == "container"), *holder, *manner, kind="runner"
        )
    held[way] += "first" in request
    return request


def progress() -> float:
    return max(sum(list(held.values())) / LEASES, (time.monotonic() - STARTED) / 60 / MINUTES)


def client(number: int) -> None:
    """Every other one is a Python program."""
    dice, user = random.Random(SEED * 1000 + number), USERS[number % len(USERS)]
    while progress() < 1:
        if number % 2:
            requests.append(lease(user, dice, None))
            continue
        with start(user, PYTHON, "-c", PYTHON_CLIENT) as program:
            running[program] = "python"
            while progress() < 1 and program.poll() is None:
                requests.append(lease(user, dice, program))
            del running[program]


def resume_when_drained() -> None:
    while threading.main_thread().is_alive():
        time.sleep(1)
        with closing(sqlite3.connect(LEDGER, uri=True)) as ledger, suppress(sqlite3.Error):
            if ledger.execute("SELECT * FROM drains").fetchall():
                subprocess.run(["benchlease", "resume", HOOKED], capture_output=True, check=False)


def victims() -> dict[str, list[int]]:
    """By kind."""
    found: dict[str, list[int]] = {}
    for process, kind in list(running.items()):
        found.setdefault(kind, []).append(process.pid)
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            words = (directory / "cmdline").read_text().split("\0")
            if words[0] == "bash" and "holder" in words:
                found.setdefault("holder", []).append(int(directory.name))
            elif HOOK in words:
                found.setdefault("hook", []).append(int(directory.name))
            elif words[2] in ("/usr/lib/benchlease/helper", "/usr/lib/benchlease/keeper") and "python" in words[0]:
                found.setdefault(os.path.basename(words[2]), []).append(int(directory.name))
    return found


def measure(keeper: int) -> None:
    memory = int(Path(f"/proc/{keeper}/status").read_text().partition("VmRSS:")[2].split()[0])
    growth.append((sum(list(held.values())), memory, len(os.listdir(f"/proc/{keeper}/fd"))))


def kill_at_random() -> None:
    """A line on standard error asks the control node for an upgrade."""
    dice, upgrades = random.Random(SEED), [0.75, 0.5]
    while progress() < 1:
        time.sleep(dice.uniform(0, 2 * SECONDS_BETWEEN_KILLS))
        found = victims()
        if progress() < CALM_SHARE:
            measure(min(found.pop("keeper")))
        if upgrades and progress() > upgrades[-1]:
            print(f"upgrade at {upgrades.pop():.0%}", file=sys.stderr, flush=True)
        if found:
            kind = dice.choice(sorted(found))
            with suppress(ProcessLookupError):
                os.kill(dice.choice(found[kind]), signal.SIGKILL)
                kills[kind] += 1


def leftovers() -> list[str]:
    """Without a command, since each would tidy up."""
    sys.path += [Path("/usr/lib/benchlease/keeper").read_text().split('"')[1]]
    from _benchlease.config import locations, stored  # type: ignore[import-not-found]
    from _benchlease.guard.links import Guard  # type: ignore[import-not-found]

    attached = Guard.attached(stored.load(locations.SYSTEM))
    found = [f"an entry in the map {name}" for name in ("nodes", "members") for _ in attached._items(name)]
    attached.close()
    with closing(sqlite3.connect(LEDGER, uri=True)) as ledger:
        found += [f"lease {number}" for (number,) in ledger.execute("SELECT id FROM leases")]
    files = "find /sys/fs/cgroup /run -name 'benchlease-*' 2>&-; systemctl list-units --all -q 'benchlease-*'"
    return found + subprocess.getoutput(f"{files}; docker ps -q").splitlines()


def main() -> None:
    for name in TARGETS:  # Terminals, since they are real devices that nothing else uses.
        _, device = os.openpty()
        os.fchmod(device, 0o666)
        os.symlink(os.ttyname(device), f"/dev/lab/{name}")
        os.close(device)
    targets: dict[str, dict[str, object]] = {
        name: {"devices": [f"/dev/lab/{name}"], "tags": ["any"]} for name in TARGETS
    }
    targets[HOOKED].update(before_lease=["bash", "-c", HOOK], after_lease=["bash", "-c", HOOK], hook_timeout="3s")
    settings = {"users": USERS, "targets": targets, "grace": "1s"}
    Path(SETTINGS).write_text(json.dumps({f"lease_confine_{name}": value for name, value in settings.items()}))
    subprocess.run([INSTALL, "confine", "install", "--config", SETTINGS], stdout=subprocess.DEVNULL, check=True)
    subprocess.run(["gpasswd", "--members", ",".join(USERS), "docker"], check=True)

    threading.Thread(target=resume_when_drained).start()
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
    hooks = {HOOKED: Path(HOOK_LOG).read_text().split()}
    result = {"requests": requests, "rogues": seen, "kills": kills, "leftovers": left, "growth": growth, "hooks": hooks}
    json.dump(result, sys.stdout)


main()
