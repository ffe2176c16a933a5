"""The ledger's tables. A new ledger goes through every step too."""

from __future__ import annotations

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
)
VERSION = len(STEPS)
