"""Where the parts live on a bench."""

from __future__ import annotations

COMMAND = "/usr/local/bin/benchlease"
# Not under /usr/local, which on lab machines often belongs to a user: root runs what is here.
LIBRARY = "/usr/lib/benchlease"
HELPER = f"{LIBRARY}/helper"
CONFIG = "/etc/benchlease/config.json"
STATE = "/var/lib/benchlease"
LEDGER = f"{STATE}/ledger.sqlite3"
# Exists only while something is leased, which the udev rule tests.
KEEPERS = "/run/benchlease-keepers"
LOCKS = "/run/lock/benchlease"
GUARD_PIN = "/sys/fs/bpf/benchlease"

SYSTEM_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
