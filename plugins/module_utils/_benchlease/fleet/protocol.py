"""What passes between the command and its agent on a bench.

Each request is a line: its verb, a space and JSON. So is each reply, with MARK in place of the verb.
"""

from __future__ import annotations

# Of the helper's requests and replies too, which the agent passes on.
VERSION = "1"
# Starts each reply, since a login's start-up files may print things.
MARK = b"benchlease-reply "
