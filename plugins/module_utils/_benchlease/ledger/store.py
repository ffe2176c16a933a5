"""Reading a bench's leases from its ledger, and committing what the rules have changed."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..errors import BenchleaseError
from ..kernel import files
from ..protocol.limits import MAX_HISTORY
from ..rules.bench import Bench, Sighting
from ..rules.lease import OVER, Chore, Drain, Event, Lease, Run, Sandbox, State, Terms
from ..rules.targets import Gpu
from ..rules.usage import LeaseEvent
from . import schema

MAX_BYTES = 64 << 20
PAGE_COUNTS = ("page_count", "freelist_count", "page_size")
JSON_COLUMNS = ("admitted", "sandbox", "clock", "terms", "guests", "news", "chores", "gpus")
# A request that ended at once is only in the history.
LAST_ID = """SELECT max(coalesce(max(seq), 0), (SELECT coalesce(max(lease), 0) FROM history WHERE ends))
    FROM sqlite_sequence"""
UNWRITABLE = "Make room on its disk, or mend that. Until then, no lease can begin or end."
DAMAGED = "Every target stays closed until root moves the file away, which forgets all leases."


def _gpu(nodes: dict[str, list[int] | None], **rest: Any) -> Gpu:
    return Gpu({path: (node[0], node[1], node[2]) if node else None for path, node in nodes.items()}, **rest)


def _lease(row: sqlite3.Row, runs: Sequence[Run]) -> Lease:
    fields = {**row, **{name: json.loads(row[name]) for name in JSON_COLUMNS}}
    fields.update(terms=Terms(**fields["terms"]), chores=tuple(Chore(**chore) for chore in fields["chores"]))
    fields.update(targets=tuple(row["targets"].split()), sandbox=Sandbox(**x) if (x := fields["sandbox"]) else None)
    state = State.QUEUED if row["wants"] else State.PREPARING if row["client"] else State.HELD
    fields["gpus"] = {boot: {name: _gpu(**x) for name, x in gpus.items()} for boot, gpus in fields["gpus"].items()}
    del fields["cables"]
    return Lease(state=(state, *OVER)[fields.pop("ending")], runs=tuple(runs), **fields)


def _lease_row(lease: Lease) -> dict[str, object]:
    row = {**vars(lease), "sandbox": lease.sandbox or {}, "ending": lease.is_over and OVER.index(lease.state) + 1}
    row.update((name, json.dumps(row[name], default=vars)) for name in JSON_COLUMNS)
    del row["state"], row["runs"]
    return row


def _sighting(row: sqlite3.Row) -> Sighting:
    return Sighting(row["port"], row["usb_id"], tuple(row["driven"].split()), tuple(row["twins"].split()))


def _event(row: sqlite3.Row) -> Event:
    fields = {**row, "targets": tuple(row["targets"].split())}
    del fields["id"]
    return Event(**fields)


class Ledger:
    """Only a keeper commits. It keeps the leases in memory, and reads again when someone else has changed the file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._stamp: object = None
        self._leases: dict[int, Lease] = {}  # As committed.
        self._drains: dict[str, Drain] = {}
        self._last_used: dict[str, int] = {}
        self._sightings: dict[str, Sighting] = {}
        self.is_readable = False
        self.readings = 0  # How often the file was read anew, as when it has been replaced.

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or schema.connect(self._path)
            yield self._connection
        except sqlite3.DatabaseError as error:
            self.close()
            is_damaged = not isinstance(error, sqlite3.OperationalError) or "no such" in str(error)
            self.is_readable &= not is_damaged
            raise BenchleaseError(
                "ledger_error", f"{self._path}: {error}", DAMAGED if is_damaged else UNWRITABLE
            ) from None

    def close(self) -> None:
        """Whatever isn't committed is dropped, a migration too."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def read_into(self, bench: Bench) -> None:
        """Does nothing while the file is as it was last read or committed."""
        if self.is_readable and self._stamp == files.stamp(self._path):
            return
        self.close()
        self.is_readable = False
        with self._database() as db:
            runs: dict[int, list[Run]] = {}
            try:
                for run in map(dict, db.execute("SELECT * FROM runs ORDER BY rowid")):
                    runs.setdefault(run.pop("lease"), []).append(Run(**run))
                rows = db.execute("SELECT * FROM leases ORDER BY id")
                self._leases = {row["id"]: _lease(row, runs.get(row["id"], ())) for row in rows}
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise sqlite3.DatabaseError(f"a lease in it makes no sense ({error})") from None
            self._drains = {row["target"]: Drain(**row) for row in db.execute("SELECT * FROM drains")}
            self._last_used = dict(db.execute("SELECT * FROM last_used").fetchall())
            of_this_boot = db.execute("SELECT * FROM sightings WHERE boot = ?", (bench.clock.boot,))
            self._sightings = {row["selector"]: _sighting(row) for row in of_this_boot}
            (bench.last_id,) = db.execute(LAST_ID).fetchone()
        self._stamp, self.is_readable = files.stamp(self._path), True
        self.readings += 1
        self.roll_back(bench)

    def roll_back(self, bench: Bench) -> None:
        """Put the bench back to what was last committed."""
        bench.leases, bench.drains, bench.events = dict(self._leases), dict(self._drains), []
        bench.last_used, bench.sightings = dict(self._last_used), dict(self._sightings)

    def commit(self, bench: Bench) -> list[Event]:
        """Returns the events that are now in the history."""
        changed = [lease for number, lease in bench.leases.items() if lease is not self._leases.get(number)]
        dropped = [*(self._leases.keys() - bench.leases.keys()), *(lease.id for lease in changed)]
        with self._database() as db:
            for table, column in (("leases", "id"), ("runs", "lease")) if dropped else ():
                db.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(number,) for number in dropped])
            for lease in changed:
                _insert(db, "leases", _lease_row(lease))
                for run in lease.runs:
                    _insert(db, "runs", {**vars(run), "lease": lease.id})
            self._write_about_targets(db, bench)
            if bench.events:
                _trim_history(db, max(_insert(db, "history", vars(event)) for event in bench.events))
            if not db.in_transaction:
                return []
            db.commit()
        self._leases, self._drains, self._stamp = dict(bench.leases), dict(bench.drains), files.stamp(self._path)
        self._last_used, self._sightings = dict(bench.last_used), dict(bench.sightings)
        events, bench.events = bench.events, []
        return events

    def _write_about_targets(self, db: sqlite3.Connection, bench: Bench) -> None:
        if bench.drains != self._drains:
            db.execute("DELETE FROM drains")
            for drain in bench.drains.values():
                _insert(db, "drains", vars(drain))
        if bench.last_used != self._last_used:
            db.executemany("REPLACE INTO last_used VALUES (?, ?)", bench.last_used.items() - self._last_used.items())
        if bench.sightings != self._sightings:
            db.execute("DELETE FROM sightings")
            for selector, sighting in bench.sightings.items():
                _insert(db, "sightings", {**vars(sighting), "selector": selector, "boot": bench.clock.boot})

    def history(
        self, targets: Sequence[str], user: str, limit: int, before: int, since: float = 0
    ) -> tuple[list[Event], int]:
        """One page of the latest entries, oldest first, and the `before` of the next page or 0.

        An empty filter lets all through. The more targets, the fewer entries a page looks at, so that each is quick.
        """
        names = ", ".join(["(?)"] * len(targets))
        has_one = f"EXISTS (SELECT 1 FROM (VALUES {names}) WHERE instr(' ' || targets || ' ', ' ' || column1 || ' '))"
        wanted = f"id BETWEEN ? AND ? AND time >= ? AND ? IN ('', user, actor) AND {has_one if targets else 1}"
        with self._database() as db:
            oldest, newest = (db.execute(f"SELECT {end}(id) FROM history").fetchone()[0] or 0 for end in ("min", "max"))
            last = before - 1 if before else newest
            first = last - MAX_HISTORY // (len(targets) or 1)
            query = f"SELECT * FROM history WHERE {wanted} ORDER BY id DESC LIMIT ?"
            rows = db.execute(query, (first, last, since, user, *targets, limit)).fetchall()
        first = rows[-1]["id"] if len(rows) == limit else first
        return list(map(_event, reversed(rows))), first if first > oldest else 0

    def lease_events(self, after: int, most: int) -> list[LeaseEvent]:
        """Those that `usage` counts, oldest first."""
        query = """SELECT id, time, lease, user, targets, CASE WHEN ends THEN 'ended' ELSE event END FROM history
            WHERE id > ? AND (ends OR event IN ('queued', 'leased')) ORDER BY id LIMIT ?"""
        with self._database() as db:
            return list(map(LeaseEvent._make, db.execute(query, (after, most))))

    def ending_of(self, lease_id: int = 0, token: str = "") -> Event | None:
        query = "SELECT * FROM history WHERE ends AND lease = ? UNION SELECT * FROM history WHERE token = ?"
        with self._database() as db:
            return next(map(_event, db.execute(query, (lease_id, token)).fetchall()), None)

    def events_after_ending(self, lease_id: int) -> list[Event]:
        query = "SELECT * FROM history WHERE id > (SELECT id FROM history WHERE ends AND lease = :n) AND lease = :n"
        with self._database() as db:
            return list(map(_event, db.execute(query, {"n": lease_id})))


def _insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    values = [" ".join(value) if isinstance(value, tuple) else value for value in row.values()]
    statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return db.execute(statement, values).lastrowid or 0


def _trim_history(db: sqlite3.Connection, newest: int) -> None:
    def size() -> int:
        pages, free, page_size = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in PAGE_COUNTS)
        return int((pages - free) * page_size)

    db.execute("DELETE FROM history WHERE id <= ?", (newest - MAX_HISTORY,))
    oldest = "DELETE FROM history WHERE id = (SELECT min(id) FROM history) AND id < ?"
    while size() > MAX_BYTES and db.execute(oldest, (newest,)).rowcount:
        pass
