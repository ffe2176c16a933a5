"""Which benches are meant, and how ssh reaches them."""

from __future__ import annotations

import os

from ..errors import BenchleaseError
from ..kernel import spawn
from ..kernel.descriptors import memfd_create

VARIABLE = "BENCHLEASE_HOSTS"
MAX_HOSTS = 256
# No connection may ask a question, since many are made at once. The user's own options come first, and so win.
SSH_OPTIONS = ("-oBatchMode=yes", "-oConnectTimeout=10", "-oLogLevel=ERROR", "-oRemoteCommand=none")


def is_plain(text: str, signs: str) -> bool:
    """Whether it has only ASCII letters, digits, underscores and these signs."""
    return bool(text) and text.isascii() and all(letter.isalnum() or letter in f"_{signs}" for letter in text)


def listed(texts: list[str]) -> list[str]:
    """Each text has one host, or several with commas or spaces between them."""
    hosts: dict[str, str] = {}
    for host in " ".join(texts).lstrip("\ufeff").replace(",", " ").split():
        if not (is_plain(host[0], "") and is_plain(host, ".:@%/[]-") and len(host) <= 255):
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
    """The bench's login shell gets `words`, so they must mean the same in any shell."""
    ssh = ["ssh"]
    if own := os.environ.get("BENCHLEASE_SSH", "").strip():
        import shlex

        try:
            ssh = shlex.split(own)
        except ValueError as error:
            raise BenchleaseError("usage", f"BENCHLEASE_SSH: {error}", "Give a command such as: ssh -F FILE") from None
    return [*ssh, *SSH_OPTIONS, *options, "--", host, *words]


def control_paths(hosts: list[str]) -> list[str | None]:
    """For each host, where a master connection's socket can be. None if the user's configuration has one of its own."""
    directory = f"{os.environ.get('XDG_RUNTIME_DIR') or '/tmp'}/benchlease-ssh-{os.geteuid()}"
    try:
        os.makedirs(directory, 0o700, exist_ok=True)
        status = os.lstat(directory)
    except OSError:
        return [None] * len(hosts)
    # A socket's path is short, and ssh would expand a % in it.
    if (
        (status.st_uid, status.st_mode) != (os.geteuid(), 0o40700)
        or len(directory) > 64
        or not is_plain(directory, "/.-")
    ):
        return [None] * len(hosts)
    outputs, nothing = [memfd_create("settings") for _ in hosts], os.open(os.devnull, os.O_RDWR)
    pids = [
        spawn.start(ssh_command(host, ["-G"]), os.environ, (nothing, out, nothing), False)
        for host, out in zip(hosts, outputs)
    ]
    found: list[str | None] = []
    for pid, output in zip(pids, outputs):
        has_its_own = spawn.wait(pid) or b"\ncontrolpath " in os.pread(output, 1 << 20, 0)
        found.append(None if has_its_own else f"{directory}/{os.urandom(8).hex()}")
        os.close(output)
    os.close(nothing)
    return found
