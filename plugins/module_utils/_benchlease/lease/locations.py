"""Where the parts live on a bench."""

from __future__ import annotations

import os
import sys

SUDO = "/usr/bin/sudo"
COMMAND = "/usr/local/bin/benchlease"
# Not under /usr/local, which on lab machines often belongs to a user: root runs what is here.
LIBRARY = "/usr/lib/benchlease"
HELPER = f"{LIBRARY}/helper"
LOCKS = "/run/lock/benchlease"
CDI_SPEC = "/var/run/cdi/benchlease.json"
GUARD_PIN = "/sys/fs/bpf/benchlease"

SYSTEM_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
OWN = "own"  # The helper's first argument, when it works for one user without root.


class Places:
    """One ledger, with what belongs to it: the system's, or a user's own."""

    def __init__(self, config: str, state: str, run: str, helper: list[str], environment: dict[str, str]) -> None:
        self.config = config
        self.state = state
        self.ledger = f"{state}/ledger.sqlite3"
        self.keepers = f"{run}-keepers"  # Exists only while something is guarded, which the udev rule tests.
        self.queue = f"{run}-queue"
        self.helper = helper
        self.environment = environment
        self.is_own = OWN in helper


SYSTEM = Places("/etc/benchlease/config.json", "/var/lib/benchlease", "/run/benchlease", [HELPER], SYSTEM_ENVIRONMENT)


def own() -> Places:
    """By the host's name, since benches often share their home directories."""
    home, host = os.path.expanduser("~"), os.uname().nodename
    bases = {"XDG_CONFIG_HOME": ".config", "XDG_STATE_HOME": ".local/state"}
    environment = {name: os.path.join(home, os.environ.get(name) or default) for name, default in bases.items()}
    config, state = (f"{base}/benchlease/{host}" for base in environment.values())
    code = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    start = (
        f"import sys; sys.path.append({code!r}); from _benchlease.cli.helper import main; sys.exit(main(sys.argv[1:]))"
    )
    helper = [sys.executable, "-I", "-S", "-c", start, OWN]
    return Places(f"{config}/config.json", state, f"{state}/run", helper, {**SYSTEM_ENVIRONMENT, **environment})


def in_use() -> Places:
    """Whoever may not use an installed helper gets no ledger of their own, which would know nothing of the others'."""
    return SYSTEM if os.path.lexists(HELPER) or os.path.lexists(SYSTEM.config) else own()
