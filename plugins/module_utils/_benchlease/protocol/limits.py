"""The limits that docs/protection.md states."""

MAX_REQUEST_BYTES = 65536
MAX_TEXT = 200
MAX_TARGETS = 4096
MAX_NODES = 16384  # The size of the guard's map.
MAX_PRIORITY = 100
MAX_RUNS_IN_A_LEASE = 64
MAX_HISTORY = 100_000
LOG_PAGE = 1000  # Entries in one reply.

# For each user.
MAX_WAITING = 64
MAX_RUNS = 1024
MAX_ADMITTED = 64
MAX_CONNECTIONS = 1280
MAX_UNREAD_BYTES = 64 << 20
