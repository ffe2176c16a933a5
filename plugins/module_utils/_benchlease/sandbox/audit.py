"""A sandbox's denials, from the kernel's audit records. Linux has them from 6.15, while auditing is on."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..errors import BenchleaseError

FIRST_ABI = 7
AUDIT_LOG = "/var/log/audit/audit.log"
MOST_DENIALS = 30
READS = {"fs.read_file", "fs.read_dir", "fs.execute", "fs.resolve_unix"}
OF_A_DIRECTORY = ("fs.read_dir", "fs.make_", "fs.remove_", "fs.refer")
# The kernel writes a path in quotes, or as hex if it has a space or a quote. So no path can pose as a field.
DOMAIN = re.compile(r'domain=([0-9a-f]+) status=allocated .*? exe="(/[^/"]+)/')
DENIAL = re.compile(r'domain=([0-9a-f]+) blockers=(fs\.[\w.,]+) path=(?:"([^"]*)"|((?:[0-9A-F]{2})+))')


@dataclass
class Denial:
    path: str
    rights: list[str]

    @property
    def is_write(self) -> bool:
        return not READS.issuperset(self.rights)

    @property
    def is_of_a_directory(self) -> bool:
        return self.rights[0].startswith(OF_A_DIRECTORY)


def denials_in(records: Iterable[str], runtime: str) -> list[Denial]:
    """Each once, the latest last. A domain is the sandbox's if a program under its `runtime` directory made it."""
    domains: set[str] = set()
    found: dict[tuple[str, str], Denial] = {}
    latest: dict[str, re.Match[str]] = {}  # A domain's first denial comes ahead of the record that describes it.
    for record in records:
        if denial := DENIAL.search(record):
            latest[denial[1]] = denial
        elif (domain := DOMAIN.search(record)) and domain[2] == runtime:
            domains.add(domain[1])
            denial = latest.get(domain[1])
        if denial and denial[1] in domains:
            key = denial[3] or os.fsdecode(bytes.fromhex(denial[4] or "")), denial[2]
            found[key] = found.pop(key, Denial(key[0], key[1].split(",")))
    return list(found.values())[-MOST_DENIALS:]


def records() -> Iterator[str]:
    """Of auditd's log, or else of this boot's journal. Raises if there is no sign that auditing is on."""
    is_empty = True
    for record in _of_auditd() if os.access(AUDIT_LOG, os.R_OK) else _of_the_journal():
        is_empty = False
        yield record
    if is_empty:
        raise unavailable(
            "there is no audit record that you can read", "Be root, and install auditd or boot with audit=1."
        )


def unavailable(cause: str, remedy: str) -> BenchleaseError:
    hint = f"{remedy} Or ask about one path: benchlease sandbox why NAME PATH"
    return BenchleaseError("no_audit_log", f"the denials can't be listed: {cause}", hint)


def _of_auditd() -> Iterator[str]:
    for path in (*(f"{AUDIT_LOG}.{age}" for age in range(4, 0, -1)), AUDIT_LOG):
        with suppress(FileNotFoundError), open(path, errors="replace") as log:
            yield from (line for line in log if not line.startswith("type=USER"))  # A user's text could pose as one.


def _of_the_journal() -> Iterator[str]:
    command = ["journalctl", "--boot", "--quiet", "--output=cat", "_TRANSPORT=audit", "_TRANSPORT=kernel"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with suppress(FileNotFoundError), subprocess.Popen(command, text=True, errors="replace", **pipes) as journal:  # type: ignore[call-overload]
        yield from (
            line for line in journal.stdout if line.startswith(("audit: type=1", "LANDLOCK_", "AUDIT14", "SERVICE_"))
        )
