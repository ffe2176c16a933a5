"""The ledger: one SQLite file that says who holds what. Whoever has it open has the bench to itself."""

from __future__ import annotations

import fcntl
import json
import os
import sqlite3
import time

from ..errors import BenchleaseError
from . import schema

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .locations import Places

    Row = dict[str, Any]

LOCK_SECONDS = 30
MAX_HISTORY = 100_000


class Run:
    """One `benchlease run`: its cgroup, the process that waits outside it, and the command inside.

    Where there are no cgroups to be had, `cgroup_id` is 0 and `cgroup` is only a name.
    """

    def __init__(self, cgroup_id: int, cgroup: str, boot: str, runner: str, command: str) -> None:
        self.cgroup_id = cgroup_id
        self.cgroup = cgroup
        self.boot = boot
        self.runner = runner
        self.command = command


class Lease:
    """One from `acquire` has a token and a TTL; one from `run TARGET` has neither.

    It waits in the queue while it `wants` some of its targets. Once it has them, its `client` must claim them.
    """

    def __init__(self, row: sqlite3.Row) -> None:
        self.id: int = row["id"]
        self.targets: list[str] = row["targets"].split()
        self.uid: int = row["uid"]
        self.user: str = row["user"]
        self.label: str = row["label"]
        self.purpose: str = row["purpose"]
        self.started: float = row["started"]
        self.expires: float | None = row["expires"]
        self.token: str | None = row["token"]
        self.ttl: int | None = row["ttl"]
        self.wants: int = row["wants"]
        self.priority: int = row["priority"]
        self.client: str | None = row["client"]
        self.boot: str = row["boot"]  # In which it was asked for.
        self.cables: Row = json.loads(row["cables"])  # By boot, where each was last seen.
        self.admitted: dict[str, str] = json.loads(row["admitted"])  # By cgroup, what it is.
        self.sandbox: dict[str, str] = json.loads(row["sandbox"])  # Empty unless a container holds it.
        self.ending = bool(row["ending"])
        self.runs: list[Run] = []

    def own_cgroups(self) -> list[str]:
        """Those that exist for it, unlike the admitted ones."""
        return [run.cgroup for run in self.runs if run.cgroup_id] + ([self.sandbox["slice"]] if self.sandbox else [])


class Ledger:
    """Changes last from `commit` on."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._lock = _lock_directory(places.state)
        self._db = sqlite3.connect(places.ledger)
        self._db.row_factory = sqlite3.Row
        self._news: list[Row] = []

    def __enter__(self) -> Ledger:
        try:
            self._migrate()
        except BaseException as error:
            self.__exit__(type(error), error)
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self._db.close()
        os.close(self._lock)
        if isinstance(error, sqlite3.DatabaseError):
            raise BenchleaseError(
                "ledger_error",
                f"{self.places.ledger}: {error}",
                "Check the disk. If the file is damaged, root can move it away, which forgets every lease.",
            )

    def _migrate(self) -> None:
        """It too lasts only from `commit` on, so that check mode leaves an earlier release's ledger as it is."""
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > schema.VERSION:
            raise BenchleaseError(
                "ledger_error",
                f"{self.places.ledger} has version {version}, and this release reads up to {schema.VERSION}",
                "Install the newer release of benchlease.confine again.",
            )
        if version < schema.VERSION:
            self._db.executescript(f"BEGIN; {''.join(schema.STEPS[version:])} PRAGMA user_version = {schema.VERSION};")

    def _insert(self, table: str, **fields: object) -> int:
        statement = f"INSERT INTO {table} ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        return self._db.execute(statement, _stored(fields)).lastrowid or 0

    def leases(self) -> list[Lease]:
        """Oldest first, the waiting ones included."""
        leases = {row["id"]: Lease(row) for row in self._db.execute("SELECT * FROM leases ORDER BY id")}
        for *run, lease_id in self._db.execute("SELECT * FROM runs"):
            leases[lease_id].runs.append(Run(*run))
        return list(leases.values())

    def add_lease(self, targets: list[str], **fields: object) -> Lease:
        added = self._insert("leases", targets=targets, started=time.time(), **fields)
        return Lease(self._db.execute("SELECT * FROM leases WHERE id = ?", (added,)).fetchone())

    def update(self, lease: Lease, **fields: object) -> None:
        vars(lease).update(fields)
        assignments = ", ".join(f"{name} = ?" for name in fields)
        self._db.execute(f"UPDATE leases SET {assignments} WHERE id = ?", (*_stored(fields), lease.id))

    def add_run(self, lease: Lease, run: Run) -> None:
        self._insert("runs", lease=lease.id, **vars(run))
        lease.runs.append(run)

    def end(self, lease: Lease, event: str, actor: str = "", detail: str = "") -> None:
        """The lease keeps its targets until reconcile has stopped its processes."""
        if not lease.ending:
            self.update(lease, ending=True)
            self.record(event, lease.targets, actor, detail, lease)

    def remove_run(self, lease: Lease, run: Run) -> None:
        self._db.execute("DELETE FROM runs WHERE cgroup = ?", (run.cgroup,))
        lease.runs.remove(run)

    def remove_lease(self, lease: Lease) -> None:
        self._db.execute("DELETE FROM leases WHERE id = ?", (lease.id,))

    def drains(self) -> dict[str, Row]:
        return {row["target"]: dict(row) for row in self._db.execute("SELECT * FROM drains")}

    def drain(self, target: str, user: str, reason: str) -> None:
        self.resume(target)
        self._insert("drains", target=target, user=user, reason=reason, since=time.time())

    def resume(self, target: str) -> None:
        self._db.execute("DELETE FROM drains WHERE target = ?", (target,))

    def record(self, event: str, targets: list[str], actor: str, detail: str = "", lease: Lease | None = None) -> None:
        fields: Row = {"time": time.time(), "event": event, "targets": targets, "actor": actor, "detail": detail}
        if lease:
            fields.update(lease=lease.id, user=lease.user, label=lease.label, purpose=lease.purpose)
            fields.update(ends=lease.ending, token=lease.token if lease.ending else None)
        newest = self._insert("history", **fields)
        self._news.append(fields)
        self._db.execute("DELETE FROM history WHERE id <= ?", (newest - MAX_HISTORY,))

    def history(self, targets: list[str], user: str, limit: int) -> list[Row]:
        """The latest entries, oldest first. No `targets`, and no `user`, each mean any."""
        of_targets = " OR ".join(["instr(' ' || targets || ' ', ' ' || ? || ' ')"] * len(targets)) or "1"
        query = f"SELECT * FROM history WHERE ({of_targets}) AND ? IN ('', user, actor) ORDER BY id DESC LIMIT ?"
        return [dict(row) for row in self._db.execute(query, (*targets, user, limit))][::-1]

    def ending_of(self, lease_id: int = 0, token: str = "") -> Row | None:
        query = "SELECT * FROM history WHERE ends AND lease = ? UNION SELECT * FROM history WHERE token = ?"
        return next(map(dict, self._db.execute(query, (lease_id, token))), None)

    def commit(self) -> None:
        self._db.commit()
        news, self._news = self._news, []
        if news and not self.places.is_own:
            from . import journal

            journal.send(news)


def _stored(fields: Row) -> list[object]:
    return [
        " ".join(v) if isinstance(v, list) else json.dumps(v) if isinstance(v, dict) else v for v in fields.values()
    ]


def _lock_directory(path: str) -> int:
    """Only its owner can open the directory, so no other user can sit on this lock."""
    descriptor = os.open(path, os.O_RDONLY)
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            time.sleep(0.003)
    os.close(descriptor)
    raise BenchleaseError(
        "ledger_error",
        f"another process has kept the ledger locked for {LOCK_SECONDS} s",
        f"Root can find it with: fuser -v {path}",
    )
