"""The ledger: one SQLite file that says who holds what. Whoever has it open has the bench to itself."""

from __future__ import annotations

import fcntl
import os
import sqlite3
import time

from ..errors import BenchleaseError
from . import locations

VERSION = 1
LOCK_SECONDS = 30
SCHEMA = f"""
BEGIN;
CREATE TABLE leases (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    targets TEXT NOT NULL,
    uid INTEGER NOT NULL,
    user TEXT NOT NULL,
    label TEXT NOT NULL,
    purpose TEXT NOT NULL,
    started REAL NOT NULL,
    expires REAL,
    token TEXT UNIQUE,
    ending INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE runs (
    cgroup_id INTEGER NOT NULL,
    cgroup TEXT PRIMARY KEY,
    boot TEXT NOT NULL,
    runner TEXT NOT NULL,
    command TEXT NOT NULL,
    lease INTEGER NOT NULL
);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Run:
    """One `benchlease run`: its cgroup, the process that waits outside it, and the command inside."""

    def __init__(self, cgroup_id: int, cgroup: str, boot: str, runner: str, command: str) -> None:
        self.cgroup_id = cgroup_id
        self.cgroup = cgroup
        self.boot = boot
        self.runner = runner
        self.command = command


class Lease:
    """One from `acquire` has a token and an expiry; one from `run TARGET` has neither."""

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
        self.ending = bool(row["ending"])
        self.runs: list[Run] = []


class Ledger:
    """Changes last from `commit` on."""

    def __init__(self) -> None:
        self._lock = _lock_state_directory()
        self._db = sqlite3.connect(locations.LEDGER)
        self._db.row_factory = sqlite3.Row

    def __enter__(self) -> Ledger:
        try:
            self._prepare()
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
                f"{locations.LEDGER}: {error}",
                "Check the disk. If the file is damaged, root can move it away, which forgets every lease.",
            )

    def _prepare(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self._db.executescript(SCHEMA)
        elif version != VERSION:
            raise BenchleaseError(
                "ledger_error",
                f"{locations.LEDGER} has version {version}, and this release reads version {VERSION}",
                "Install the newer release of benchlease.confine again.",
            )

    def leases(self) -> list[Lease]:
        """Oldest first."""
        leases = {row["id"]: Lease(row) for row in self._db.execute("SELECT * FROM leases ORDER BY id")}
        for *run, lease_id in self._db.execute("SELECT * FROM runs"):
            leases[lease_id].runs.append(Run(*run))
        return list(leases.values())

    def add_lease(self, targets: list[str], uid: int, user: str, label: str, purpose: str, ttl: int | None) -> Lease:
        now = time.time()
        expires, token = (now + ttl, os.urandom(16).hex()) if ttl else (None, None)
        self._db.execute(
            "INSERT INTO leases (targets, uid, user, label, purpose, started, expires, token) VALUES (?,?,?,?,?,?,?,?)",
            (" ".join(targets), uid, user, label, purpose, now, expires, token),
        )
        return Lease(self._db.execute("SELECT * FROM leases WHERE id = last_insert_rowid()").fetchone())

    def add_run(self, lease: Lease, run: Run) -> None:
        row = (run.cgroup_id, run.cgroup, run.boot, run.runner, run.command, lease.id)
        self._db.execute("INSERT INTO runs VALUES (?,?,?,?,?,?)", row)

    def end(self, lease: Lease) -> None:
        """The lease keeps its targets until reconcile has stopped its processes."""
        self._db.execute("UPDATE leases SET ending = 1 WHERE id = ?", (lease.id,))
        lease.ending = True

    def remove_run(self, lease: Lease, run: Run) -> None:
        self._db.execute("DELETE FROM runs WHERE cgroup = ?", (run.cgroup,))
        lease.runs.remove(run)

    def remove_lease(self, lease: Lease) -> None:
        self._db.execute("DELETE FROM leases WHERE id = ?", (lease.id,))

    def commit(self) -> None:
        self._db.commit()


def _lock_state_directory() -> int:
    """Only root can open the directory, so no user can sit on this lock."""
    descriptor = os.open(locations.STATE, os.O_RDONLY)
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
        f"Root can find it with: fuser -v {locations.STATE}",
    )
