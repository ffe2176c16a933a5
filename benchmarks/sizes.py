"""The small and the large of each input."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from lab import Bench
from lab.host import wait_until

TARGETS, PROCESSES, HISTORY, MOUNTS = 500, 2000, 100_000, 2000
# Leases of the last days, each of which has waited.
FILL_HISTORY = f"""import sqlite3, time
events, now = ("queued", "leased", "released"), time.time()
rows = [
    (now + 5 * n - n * n % 4, f"board{{n // 3 % 499}}", n // 3, n % 3 == 2, f"token{{n}}" if n % 3 == 2 else None,
     events[n % 3], f"user{{n // 3 % 20}}")
    for n in range(-{HISTORY}, 0)
]
with sqlite3.connect("/var/lib/benchlease/ledger.sqlite3") as ledger:
    ledger.executemany(
        "INSERT INTO history (time, targets, lease, ends, token, event, user, actor, detail, label, purpose) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, '', '', 'nightly', 'regression tests')", rows)
"""


def options(count: int) -> dict[str, object]:
    """For `lease_confine_setup`. All but kv260 have a node and an unplugged cable."""
    boards = {f"board{n}": {"devices": [f"/dev/boards/{n}"], "usb": [{"serial": f"S{n}"}]} for n in range(count - 1)}
    return {"users": ["alice"], "admins": ["alice"], "targets": {**boards, "kv260": {"devices": ["/dev/lab/kv260"]}}}


def make_nodes(bench: Bench) -> None:
    bench.run(f"mkdir -p /dev/boards; for n in $(seq 0 {TARGETS}); do mknod -m 666 /dev/boards/$n c 241 $n; done; :")


def fill_history(bench: Bench) -> None:
    bench.run("python3", stdin=FILL_HISTORY)


@contextmanager
def crowd(bench: Bench) -> Iterator[None]:
    bench.run(
        f"systemd-run -u crowd -p TasksMax=infinity sh -c 'for _ in $(seq {PROCESSES}); do sleep 1h & done; wait'"
    )
    wait_until(lambda: int(bench.run("pgrep -c sleep", check=False).stdout) >= PROCESSES, "the processes")
    yield
    bench.run("systemctl stop crowd")


def add_spec(bench: Bench, mounts: int) -> str:
    """Returns its device's ID."""
    listed = [
        {"hostPath": "/etc/hostname", "containerPath": f"/v/{n}", "options": ["ro", "bind"]} for n in range(mounts)
    ]
    devices = [{"name": "0", "containerEdits": {"deviceNodes": [{"path": "/dev/lab/gpu0"}]}}]
    spec = {
        "cdiVersion": "0.7.0",
        "kind": "lab.example/sized",
        "containerEdits": {"mounts": listed},
        "devices": devices,
    }
    bench.run("cat >/run/cdi/sized.draft && mv /run/cdi/sized.draft /run/cdi/sized.json", stdin=json.dumps(spec))
    return "lab.example/sized=0"
