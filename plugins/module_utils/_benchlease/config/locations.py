"""Where the parts live on a bench."""

from __future__ import annotations

import os

SUDO = "/usr/bin/sudo"
COMMAND = "/usr/local/bin/benchlease"
COMMAND_FOR_CRON = "/usr/bin/benchlease"  # Its PATH lacks /usr/local/bin, as does sudo's on Red Hat.
# Not under /usr/local, which on lab machines often belongs to a user: root runs what is here.
LIBRARY = "/usr/lib/benchlease"
HELPER = f"{LIBRARY}/helper"
KEEPER = f"{LIBRARY}/keeper"
# First on a leased command's PATH. Not in LIBRARY, where each directory counts as a release.
SHIMS = "/usr/libexec/benchlease"
# The programs that a leased command finds a shim for, each with the shim's code.
SHIMMED = {"tmux": "client.tmux", "docker": "client.containers", "podman": "client.containers"}
KEEPER_UNIT = "benchlease.service"
INIT_NAME = "benchlease-init"  # Of the first process in a sandbox.
WORKSPACES = "/var/tmp"  # Of commands from elsewhere. /tmp may be in memory.
WORK = "work"  # A command's directory in its workspace. The sockets of forwarded ports are beside that.
LOCKS = "/run/lock/benchlease"
CDI_SPEC = "/var/run/cdi/benchlease.json"
GUARD_PIN = "/sys/fs/bpf/benchlease"
ENGINE_SOCKETS = {"docker": "/run/docker.sock", "podman": "/run/podman/podman.sock"}

SYSTEM_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def shim_directory(program: str) -> str:
    """Each has its own, so that only the shims of installed programs are on a PATH."""
    return f"{SHIMS}/{program}.d"


class Places:
    """One ledger, with what belongs to it: the system's, or a user's own."""

    def __init__(self, config: str, state: str, socket: str, is_own: bool) -> None:
        self.config = config
        self.state = state
        self.ledger = f"{state}/ledger.sqlite3"
        self.socket = socket  # The keeper's. Only the ledger's owner can connect.
        self.is_own = is_own


SYSTEM = Places("/etc/benchlease/config.json", "/var/lib/benchlease", "/run/benchlease.socket", is_own=False)


def own() -> Places:
    """By the host's name, since benches often share their home directories."""
    home, host = os.path.expanduser("~"), os.uname().nodename
    bases = {"XDG_CONFIG_HOME": ".config", "XDG_STATE_HOME": ".local/state"}
    config, state = (
        os.path.join(home, os.environ.get(name) or base, "benchlease", host) for name, base in bases.items()
    )
    return Places(f"{config}/config.json", state, f"{state}/keeper.socket", is_own=True)


def in_use() -> Places:
    """Whoever may not use an installed helper gets no ledger of their own, which would know nothing of the others'."""
    return SYSTEM if os.path.lexists(HELPER) or os.path.lexists(SYSTEM.config) else own()
