"""The ledger's tables, and opening a file of any version. A new one goes through every step too."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing

from ..errors import BenchleaseError
from ..kernel import files

# The step at index N takes a ledger from version N to the next.
STEPS = (
    """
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
    """,
    """
    ALTER TABLE leases ADD ttl INTEGER;
    ALTER TABLE leases ADD wants INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE leases ADD priority INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE leases ADD client TEXT;
    ALTER TABLE leases ADD boot TEXT NOT NULL DEFAULT '';
    ALTER TABLE leases ADD cables TEXT NOT NULL DEFAULT '{}';
    UPDATE leases SET ttl = CAST(round(expires - started) AS INTEGER);
    CREATE TABLE drains (target TEXT PRIMARY KEY, user TEXT NOT NULL, reason TEXT NOT NULL, since REAL NOT NULL);
    CREATE TABLE history (
        id INTEGER PRIMARY KEY,
        time REAL NOT NULL,
        event TEXT NOT NULL,
        targets TEXT NOT NULL,
        actor TEXT NOT NULL,
        detail TEXT NOT NULL,
        lease INTEGER,
        user TEXT,
        label TEXT,
        purpose TEXT,
        ends INTEGER NOT NULL DEFAULT 0,
        token TEXT
    );
    CREATE INDEX endings ON history (lease) WHERE ends;
    CREATE INDEX tokens ON history (token) WHERE token IS NOT NULL;
    """,
    """
    ALTER TABLE leases ADD admitted TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE leases ADD sandbox TEXT NOT NULL DEFAULT '{}';
    """,
    "ALTER TABLE leases ADD clock TEXT NOT NULL DEFAULT '{}';",
    """
    ALTER TABLE leases ADD terms TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE leases ADD guests TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE leases ADD news TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD user TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD name TEXT NOT NULL DEFAULT '';
    ALTER TABLE runs ADD is_joined INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD is_background INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD is_stopping INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD signalled REAL;
    UPDATE runs SET user = coalesce((SELECT user FROM leases WHERE id = lease), '');
    CREATE TABLE last_used (target TEXT PRIMARY KEY, turn INTEGER NOT NULL);
    """,
    # `leases.cables` stays, empty, since SQLite can drop a column only from 3.35 on.
    """
    ALTER TABLE leases ADD is_used INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE leases ADD chores TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD is_hook INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE sightings (
        selector TEXT NOT NULL,
        boot TEXT NOT NULL,
        port TEXT NOT NULL,
        usb_id TEXT NOT NULL DEFAULT '',
        driven TEXT NOT NULL DEFAULT '',
        twins TEXT NOT NULL DEFAULT ''
    );
    INSERT INTO sightings (selector, boot, port)
        SELECT cable.key, boots.key, json_extract(cable.value, '$[0]')
        FROM leases, json_each(leases.cables) AS boots, json_each(boots.value) AS cable;
    UPDATE leases SET is_used = client IS NULL, cables = '{}';
    """,
    """
    ALTER TABLE leases ADD gpus TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE runs ADD is_slice INTEGER NOT NULL DEFAULT 0;
    """,
)
VERSION = len(STEPS)


def connect(path: str) -> sqlite3.Connection:
    """A migration lasts only from a commit on, so that check mode leaves an earlier release's ledger as it is."""
    if not os.path.lexists(path):
        _create(path)
    db = sqlite3.connect(path, timeout=1)
    db.row_factory = sqlite3.Row
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version < 1:
            raise sqlite3.DatabaseError("it has been emptied")
        if version > VERSION:
            message = f"{path} has version {version}, and this release reads up to {VERSION}"
            raise BenchleaseError("ledger_error", message, "Install the newer release of benchlease.confine again.")
        if version < VERSION:
            db.executescript(_steps_from(version))
        else:
            db.execute("PRAGMA journal_mode = TRUNCATE")  # As safe as deleting the journal, and twice as fast.
            db.execute("PRAGMA cache_size = -128")  # KiB. Or it fills with old history, which the kernel caches too.
    except BaseException:
        db.close()
        raise
    return db


def _steps_from(version: int) -> str:
    return f"BEGIN; {''.join(STEPS[version:])} PRAGMA user_version = {VERSION};"


def _create(path: str) -> None:
    """Whole or not at all, so that an empty file is known to be a damaged one."""

    def add_tables(draft: str) -> None:
        with closing(sqlite3.connect(draft)) as db:
            db.executescript(f"PRAGMA journal_mode = MEMORY; {_steps_from(0)} COMMIT;")

    files.remove(f"{path}-journal")  # Of a ledger that was moved away.
    try:
        files.write_atomically(path, b"", check=add_tables)
    except OSError as error:
        raise sqlite3.OperationalError(error.strerror) from None
