"""Which benches are meant, and how ssh reaches them."""

from __future__ import annotations

import os
import re

from ..errors import BenchleaseError

VARIABLE = "BENCHLEASE_HOSTS"
MAX_HOSTS = 256
# No connection may ask a question, since many are made at once. The user's own options come first, and so win.
SSH_OPTIONS = ("-oBatchMode=yes", "-oConnectTimeout=10", "-oLogLevel=ERROR", "-oRemoteCommand=none")


def listed(texts: list[str]) -> list[str]:
    """Each text has one host, or several with commas or spaces between them."""
    hosts: dict[str, str] = {}
    for host in re.findall(r"[^,\s]+", ",".join(texts).lstrip("\ufeff")):
        if not re.fullmatch(r"\w[\w.:@%/\[\]-]{0,254}", host, re.ASCII):
            raise BenchleaseError("usage", f"{host!r} isn't a host", "Write it as ssh takes it: HOST or USER@HOST.")
        hosts.setdefault(host.lower(), host)
    if len(hosts) > MAX_HOSTS:
        raise BenchleaseError("usage", f"there are more than {MAX_HOSTS} hosts", "Name fewer at a time.")
    return list(hosts.values())


def only(hosts: list[str], deed: str) -> str:
    if len(hosts) != 1:
        raise BenchleaseError(
            "usage", f"{deed} is for one bench, and {len(hosts)} are named", "Choose one with --host."
        )
    return hosts[0]


def ssh_command(host: str, options: list[str], *words: str) -> list[str]:
    """The bench's login shell gets `words`, so they must need no quoting in any shell."""
    ssh = ["ssh"]
    if own := os.environ.get("BENCHLEASE_SSH", "").strip():
        import shlex

        try:
            ssh = shlex.split(own)
        except ValueError as error:
            raise BenchleaseError("usage", f"BENCHLEASE_SSH: {error}", "Give a command such as: ssh -F FILE") from None
    return [*ssh, *SSH_OPTIONS, *options, "--", host, "benchlease", *words]
