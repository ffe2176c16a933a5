"""What a bench with leases has on its disk, besides the code."""

from __future__ import annotations

import glob
import json
from typing import TYPE_CHECKING

from ..lease import locations
from ..lease.locations import SYSTEM
from . import sudoers
from .files import Directory, File, Link

if TYPE_CHECKING:
    from ..lease.config import Config

# The system's, not Ansible's: that may be a virtual environment that a user can write to.
PYTHON = "/usr/bin/python3"
UNIT = "/etc/systemd/system/benchlease.service"
UNIT_LINK = "/etc/systemd/system/sysinit.target.wants/benchlease.service"
UDEV_RULE = "/etc/udev/rules.d/99-benchlease.rules"
COMPLETION = "/usr/share/bash-completion/completions/benchlease"
EXEMPTION = "/etc/systemd/system/{}.d/benchlease.conf"
NOTICE = "# Written by benchlease.confine, which will undo changes.\n"

UNIT_TEXT = f"""{NOTICE}[Unit]
Description=Lease guard for lab hardware
# Ahead of every ordinary service and login.
DefaultDependencies=no
RequiresMountsFor={SYSTEM.state}
After=local-fs.target systemd-tmpfiles-setup.service systemd-tmpfiles-setup-dev.service
# So that udev hears of each node that appears after this has looked.
After=systemd-udevd-kernel.socket
Before=sysinit.target shutdown.target
Conflicts=shutdown.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={locations.HELPER} reconcile
TimeoutStartSec=60

[Install]
WantedBy=sysinit.target
"""

RECONCILE_IF_LINKED = f"test -z $${{DEVLINKS:+x}} || exec {locations.HELPER} reconcile"
UDEV_TEXT = f"""{NOTICE}ENV{{DEVNAME}}=="", GOTO="benchlease_end"
# With nothing to guard, only the cables' CDI spec needs keeping current.
TEST!="{SYSTEM.keepers}", DEVPATH=="*/usb[0-9]*/*", ACTION=="add|remove", RUN+="{locations.HELPER} reconcile"
TEST!="{SYSTEM.keepers}", GOTO="benchlease_end"
DEVPATH=="/devices/virtual/tty/tty[0-9]*|/devices/virtual/vc/*", GOTO="benchlease_end"
# At boot, udev replays every node. Reconcile has seen those, but not the links that a later rule may give them.
ENV{{SYNTH_UUID}}=="?*", ENV{{DEVLINKS}}=="", RUN+="/bin/sh -c '{RECONCILE_IF_LINKED}'", GOTO="benchlease_end"
# At IMPORT a new node is still root's alone. RUN catches links from later rules, and nodes that are gone.
ACTION=="add", IMPORT{{program}}="{locations.HELPER} reconcile"
ACTION=="add|remove", RUN+="{locations.HELPER} reconcile"
LABEL="benchlease_end"
"""

# A service gets a new cgroup at each start, which the guard must learn of before the service opens anything.
EXEMPTION_TEXT = f"""{NOTICE}[Service]
ExecStartPre=-+/bin/sh -c 'test ! -d {SYSTEM.keepers} || exec {locations.HELPER} reconcile'
"""

COMPLETION_TEXT = "complete -o default -C 'benchlease --complete' benchlease\n"


def _launcher(path: str, release: str, module: str) -> File:
    # -I and -S: nothing from the caller's environment, directory or site-packages.
    # _exit: an orderly shutdown of Python would add a tenth to the time.
    text = f"""#!{PYTHON} -IS
{NOTICE}import os
import sys

sys.path.append("{release}")
from _benchlease.cli.{module} import main

os._exit(main(sys.argv[1:]))
"""
    return File(path, text, 0o755)


STATE_DIRECTORY = Directory(SYSTEM.state, 0o700)
# Stands from a run's first change to its last step, since no file shows whether it was compiled or reloaded.
UNFINISHED = File(f"{SYSTEM.state}/unfinished", "A run of the role was cut short. The next one finishes it.\n")


def config_file(path: str, config: Config) -> File:
    return File(path, json.dumps(config, indent=2, sort_keys=True) + "\n")


def removable() -> list[str]:
    """Our files that a bench keeps only if they are among its `entries`."""
    return [sudoers.EARLIER_PATH, *sorted(glob.glob(EXEMPTION.format("*")))]


def entries(config: Config, release: str) -> list[File | Link | Directory]:
    """In an order that leaves a working bench after each. `release` is the directory with the code."""
    return [
        Directory(locations.LIBRARY, 0o755),
        _launcher(locations.HELPER, release, "helper"),
        _launcher(locations.COMMAND, release, "command"),
        config_file(SYSTEM.config, config),  # Only now, since the last release may not know its version.
        File(UNIT, UNIT_TEXT),
        Link(UNIT_LINK, UNIT),
        File(UDEV_RULE, UDEV_TEXT),
        *(
            File(EXEMPTION.format(unit), EXEMPTION_TEXT)
            for unit in sorted({*config["exempt_units"], *config["admittable_units"]})
        ),
        File(COMPLETION, NOTICE + COMPLETION_TEXT),
        sudoers.entry(config, NOTICE),
    ]


# In the order of removal: first whatever starts the helper.
FILES = (sudoers.PATH, UDEV_RULE, UNIT_LINK, UNIT, COMPLETION, locations.COMMAND, locations.HELPER, SYSTEM.config)
