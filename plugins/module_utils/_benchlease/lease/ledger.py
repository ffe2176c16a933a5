"""The ledger: one SQLite file that says who holds what. Whoever has it open has the bench to itself."""

from __future__ import annotations

import json
import sqlite3
import time

from ..errors import BenchleaseError
from ..kernel import clock, procfs
from . import schema, turns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .locations import Places

    Row = dict[str, Any]

MAX_HISTORY = 100_000
MAX_BYTES = 64 << 20
PAGE_COUNTS = ("page_count", "freelist_count", "page_size")
UNWRITABLE = "Make room on its disk, or mend that. Until then, no lease can begin or end."
DAMAGED = "Every target stays closed until root moves the file away, which forgets all leases."


def clock_now() -> Row:
    return {procfs.boot_id(): clock.boot_time()}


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
        self.clock: Row = json.loads(row["clock"])  # By boot, when that was on the clock that its times are by.
        self.ending = bool(row["ending"])
        self.runs: list[Run] = []

    def own_cgroups(self) -> list[str]:
        """Those that exist for it, unlike the admitted ones."""
        return [run.cgroup for run in self.runs if run.cgroup_id] + ([self.sandbox["slice"]] if self.sandbox else [])


class Ledger:
    """Changes last from `commit` on."""

    def __init__(self, places: Places, for_uid: int | None = None) -> None:
        self.places = places
        self._turn = turns.take(places.state, for_uid)
        self._connection: sqlite3.Connection | None = None
        self._news: list[Row] = []

    def __enter__(self) -> Ledger:
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        self.roll_back()
        turns.give_up(self._turn)
        if isinstance(error, sqlite3.DatabaseError):
            is_damaged = not isinstance(error, sqlite3.OperationalError) or "no such" in str(error)
            hint = DAMAGED if is_damaged else UNWRITABLE
            raise BenchleaseError("ledger_error", f"{self.places.ledger}: {error}", hint)

    @property
    def _db(self) -> sqlite3.Connection:
        self._connection = self._connection or schema.connect(self.places.ledger)
        return self._connection

    def roll_back(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._news = None, []

    def _insert(self, table: str, **fields: object) -> int:
        statement = f"INSERT INTO {table} ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        return self._db.execute(statement, _stored(fields)).lastrowid or 0

    def leases(self) -> list[Lease]:
        """Oldest first, the waiting ones included."""
        try:
            leases = {row["id"]: Lease(row) for row in self._db.execute("SELECT * FROM leases ORDER BY id")}
            for *run, lease_id in self._db.execute("SELECT * FROM runs"):
                leases[lease_id].runs.append(Run(*run))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise sqlite3.DatabaseError(f"a lease in it makes no sense ({error})") from None
        return list(leases.values())

    def add_lease(self, targets: list[str], **fields: object) -> Lease:
        added = self._insert("leases", targets=targets, started=time.time(), clock=clock_now(), **fields)
        return Lease(self._db.execute("SELECT * FROM leases WHERE id = ?", (added,)).fetchone())

    def update(self, lease: Lease, **fields: object) -> bool:
        """False if it was never committed, and has been rolled back."""
        vars(lease).update(fields)
        assignments = ", ".join(f"{name} = ?" for name in fields)
        statement = f"UPDATE leases SET {assignments} WHERE id = ?"
        return self._db.execute(statement, (*_stored(fields), lease.id)).rowcount > 0

    def add_run(self, lease: Lease, run: Run) -> None:
        self._insert("runs", lease=lease.id, **vars(run))
        lease.runs.append(run)

    def end(self, lease: Lease, event: str, actor: str = "", detail: str = "") -> None:
        """The lease keeps its targets until reconcile has stopped its processes."""
        if not lease.ending and self.update(lease, ending=True):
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
        oldest = "DELETE FROM history WHERE id = (SELECT min(id) FROM history) AND id < ?"
        while self._size() > MAX_BYTES and self._db.execute(oldest, (newest,)).rowcount:
            pass

    def _size(self) -> int:
        pages, free, size = (self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in PAGE_COUNTS)
        return int((pages - free) * size)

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
