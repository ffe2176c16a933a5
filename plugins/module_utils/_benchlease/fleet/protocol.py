"""What passes between the command and its agent on a bench: a line of JSON for each request and each reply."""

from __future__ import annotations

# Of the helper's requests and replies too, which the agent passes on.
VERSION = "1"
# Starts each reply, since a login's start-up files may print things.
MARK = b"benchlease-reply "
