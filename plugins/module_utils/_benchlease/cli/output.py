"""How the command prints."""

from __future__ import annotations

import os
import sys

from .. import libraries
from ..errors import JOINERS, BenchleaseError, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable, Sequence
    from typing import Any

    from ..protocol import replies

BOLD, RED, GREEN, YELLOW = 1, 31, 32, 33
STATE_COLOURS = {
    **dict.fromkeys(("free", "ok"), GREEN),
    **dict.fromkeys(("leased", "warning"), YELLOW),
    **dict.fromkeys(("drained", "failed", "unguarded", "unreachable"), RED),
}
TIP = "tip: for leases that the kernel enforces, see: benchlease doctor (BENCHLEASE_NO_HINT=1 hides this)"


def emit(text: str) -> None:
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def say(line: str) -> None:
    emit(printable(line))


def note(line: str) -> None:
    sys.stderr.write(f"benchlease: {printable(line)}\n")


def compiled(query: str) -> Any:
    libraries.add_to_path()
    try:
        import jmespath
    except ImportError:
        raise BenchleaseError("missing_dependency", "--query needs jmespath", "Install python3-jmespath.") from None
    try:
        return jmespath.compile(query)
    except ValueError as error:
        raise _bad_query(error) from None


def _bad_query(error: ValueError) -> BenchleaseError:
    return BenchleaseError("usage", f"--query: {str(error).splitlines()[0]}", "It takes a JMESPath expression.")


def result(options: Namespace, value: Any, as_text: Callable[[Any], object]) -> None:
    if not options.json:
        as_text(value)
        return
    import json

    try:
        value = options.query.search(value) if options.query else value
    except ValueError as error:
        raise _bad_query(error) from None
    emit(printable(value) if isinstance(value, str) else json.dumps(value, indent=2))


def _width(text: str) -> int:
    from unicodedata import combining, east_asian_width

    spacing = (letter for letter in text if not (combining(letter) or letter in JOINERS))
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in spacing)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    has_colour = os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    emit("\n".join(aligned(header, rows, has_colour)))


def aligned(header: Sequence[str], rows: Sequence[Sequence[object]], has_colour: bool = False) -> list[str]:
    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in (header, *rows)]
    columns = []
    for column in zip(*cells):
        widths = list(map(len if "".join(column).isascii() else _width, column))
        shown, widest = _coloured(column) if has_colour else column, max(widths)
        columns.append([text + " " * (widest - width) for text, width in zip(shown, widths)])
    return ["  ".join(row).rstrip() for row in zip(*columns)]


def _coloured(column: Sequence[str]) -> list[str]:
    """Its heading is bold, and a state has its colour."""
    colours = [BOLD, *(STATE_COLOURS.get(cell) if column[0] == "STATE" else None for cell in column[1:])]
    return [f"\033[{colour}m{cell}\033[0m" if colour else cell for colour, cell in zip(colours, column)]


def mode_line(reply: replies.Mode) -> str:
    if reply["mode"] == "advisory":
        return f"mode: advisory (nothing stops others; {reply['reason']})"
    limit = "" if reply["reason"].endswith("the cgroup root") else f"; {reply['reason']}"
    return f"mode: kernel (others get EPERM{limit})"


def note_evictions(receipt: replies.Receipt) -> None:
    for opener in receipt["evicted"]:
        note(f"evicted: {opener.replace(' has ', ' had ', 1)} open")


def note_receipt(receipt: replies.Receipt) -> None:
    note_evictions(receipt)
    place = f" on {receipt['host']}" if "host" in receipt else ""
    note(f"holding {', '.join(receipt['lease']['targets'])}{place}; {mode_line(receipt)}")
    for line in receipt["notices"]:
        note(line)
    for thing in receipt["absent"]:
        note(f"{thing} isn't there now, so it isn't guarded yet")
    note_tip(receipt)


def note_tip(reply: replies.Mode) -> None:
    if reply["mode"] == "advisory" and not is_set("BENCHLEASE_NO_HINT"):
        note(TIP)


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "no", "false", "off")
