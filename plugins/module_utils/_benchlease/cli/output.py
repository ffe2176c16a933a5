"""What the command prints."""

from __future__ import annotations

import json
import sys

from ..errors import printable
from ..kernel import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..errors import BenchleaseError
    from .client import Reply

EXIT_STATUS = {"busy": 75, "device_in_use": 75, "usage": 2, **spawn.EXIT_STATUS}


def _emit(text: str) -> None:
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def say(line: str) -> None:
    _emit(printable(line))


def note(line: str) -> None:
    sys.stderr.write(f"benchlease: {printable(line)}\n")


def say_json(value: object) -> None:
    _emit(json.dumps(value, indent=2))


def fail(error: BenchleaseError, as_json: bool) -> int:
    if as_json:
        say_json(error.as_dict())
    else:
        sys.stderr.write(error.as_lines())
    return EXIT_STATUS.get(error.code, 1)


def _mode(reply: Reply) -> str:
    if reply["mode"] == "kernel":
        return "kernel (others get EPERM)"
    return f"advisory (nothing stops others; {reply['reason']})"


def note_lease(receipt: Reply) -> None:
    note(f"holding {', '.join(receipt['lease']['targets'])}; mode: {_mode(receipt)}")
    for thing in receipt["absent"]:
        note(f"{thing} isn't there now, so it isn't guarded yet")


def say_status(reply: Reply) -> None:
    say(f"mode: {_mode(reply)}")
    rows = [("TARGET", "STATE", "HARDWARE", "HOLDER")]
    for target in reply["targets"]:
        hardware = ("partly absent" if target["nodes"] else "absent") if target["absent"] else "present"
        rows.append((target["name"], target["state"], hardware, target["lease"]["summary"] if target["lease"] else ""))
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
