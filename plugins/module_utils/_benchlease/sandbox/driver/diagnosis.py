"""Why a workload failed: the denials that its output tells of, checked against its rules and its image."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...errors import BenchleaseError
from .. import advice
from . import container
from .api import Client, UnavailableError

if TYPE_CHECKING:
    from .request import Request

MOST_SUSPECTS = 8
MOST_ADVICE = 3
MAX_LINE = 2000
DENIED = re.compile(r"permission denied", re.IGNORECASE)
QUOTES = "'\"`\u2018\u2019"
QUOTED = rf"(?<!\w)[{QUOTES}]([^{QUOTES}]+)[{QUOTES}]"
PATH_AFTER = re.compile(rf"[:,] (?:\w+ )?{QUOTED}")  # As Python and Node write it.
PATH_BEFORE = re.compile(rf"{QUOTED}|(?<![\w.])(\.{{0,2}}/[^\s:(){QUOTES}]+)|(?:create|open|touch) ([^\s:{QUOTES}]+):")
WRITING = re.compile(r"\b(?:mkdir|creat|writ|touch|remov|unlink|renam)")
READING = re.compile(r"\b(?:cat|ls|read|reading|opendir|scandir)\b")
NO_MODULE = re.compile(r"No module named '?(\w+)")


def suspects(output: str) -> dict[str, bool | None]:
    """The last paths that were denied, each with whether that was a write. None where the message doesn't say."""
    found: dict[str, bool | None] = {}
    for line in (line[-MAX_LINE:] for line in reversed(output.splitlines())):
        if len(found) < MOST_SUSPECTS and (denied := DENIED.search(line)):
            match = PATH_AFTER.match(line, denied.end()) or [None, *PATH_BEFORE.finditer(line[: denied.start()])][-1]
            if match and (path := match[match.lastindex or 0]).isprintable():
                words = line.replace(path, "")
                found.setdefault(path, True if WRITING.search(words) else False if READING.search(words) else None)
    return found


def explain(
    client: Client, request: Request, verdict: dict[str, Any], state: dict[str, Any], output: str
) -> list[advice.Advice]:
    """`state` is the container's, after its end."""
    if state.get("OOMKilled"):
        return [advice.Advice("it ran out of memory", memory="")]
    directory, uid = verdict["process"]["directory"], verdict["process"]["account"][0]
    asked = {os.path.join(directory, path): is_write for path, is_write in suspects(output).items()}
    modules = list(dict.fromkeys(NO_MODULE.findall(output)))[-MOST_SUSPECTS:]
    places = {}
    if asked or modules:
        with suppress(BenchleaseError, UnavailableError):  # The failure is reported all the same.
            places = container.inquire(client, request.without_devices(), {"paths": list(asked), "modules": modules})[
                "places"
            ]
    found = []
    for key, place in places.items():
        if key in modules and place["nearest"] == place["real_path"]:
            place["is_directory"] = False  # Python must list the directory that has the module.
        found.append(advice.for_denial(place, verdict["rules"], uid, asked.get(key, False)))
    distinct = {tuple(one.cures.items()) or one.problem: one for one in reversed(found) if one}
    if not distinct and DENIED.search(output) and not asked:
        return [advice.Advice("something was denied, which may be a file of the image", read_image="")]
    return list(reversed(distinct.values()))[:MOST_ADVICE]
