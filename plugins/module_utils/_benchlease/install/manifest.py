"""What a bench with leases has on its disk, besides the code."""

from __future__ import annotations

import glob
import json
from typing import TYPE_CHECKING

from ..config import locations
from ..config.locations import SYSTEM
from ..protocol.limits import MAX_TARGETS
from . import sudoers
from .files import Directory, File, Link, present

if TYPE_CHECKING:
    from ..config.stored import Config

# The system's, not Ansible's: that may be a virtual environment that a user can write to.
PYTHON = "/usr/bin/python3"
UNIT = f"/etc/systemd/system/{locations.KEEPER_UNIT}"
SOCKET_UNIT = "/etc/systemd/system/benchlease.socket"
UNIT_LINK = "/etc/systemd/system/sysinit.target.wants/benchlease.service"
UDEV_RULE = "/etc/udev/rules.d/99-benchlease.rules"
COMPLETION = "/usr/share/bash-completion/completions/benchlease"
PROFILE = "/etc/profile.d/benchlease.sh"
EXEMPTION = "/etc/systemd/system/{}.d/benchlease.conf"
NOTICE = "# Written by benchlease.confine, which will undo changes.\n"

EARLY = f"""# Ahead of every ordinary service and login.
DefaultDependencies=no
RequiresMountsFor={SYSTEM.state}
After=local-fs.target systemd-tmpfiles-setup.service systemd-tmpfiles-setup-dev.service
# So that udev hears of each node that appears after the keeper has looked.
After=systemd-udevd-kernel.socket
Before=sysinit.target shutdown.target
Conflicts=shutdown.target
StartLimitIntervalSec=0
"""

UNIT_TEXT = f"""{NOTICE}[Unit]
Description=Keeper of leases on lab hardware
Requires=benchlease.socket
After=benchlease.socket
{EARLY}
[Service]
Type=notify
ExecStart={locations.KEEPER}
Restart=always
RestartSec=100ms
TimeoutStartSec=90
# For the flocks, through a restart.
FileDescriptorStoreMax={MAX_TARGETS}
LimitNOFILE=524288
TasksMax=infinity
OOMScoreAdjust=-900
# It must see every process and share the bench's mounts, and hooks inherit its limits. So these are all that it bears.
CapabilityBoundingSet=~CAP_SYS_BOOT CAP_SYS_TIME CAP_SYS_PACCT CAP_MAC_ADMIN CAP_MAC_OVERRIDE CAP_AUDIT_CONTROL
SystemCallFilter=~@reboot @swap @cpu-emulation
SystemCallErrorNumber=EPERM
LockPersonality=yes
KeyringMode=private

[Install]
WantedBy=sysinit.target
"""

# While the keeper restarts, udev and clients wait here. It exists only when the keeper can start without udev's help.
SOCKET_TEXT = f"""{NOTICE}[Unit]
Description=Socket of the keeper of leases
{EARLY}
[Socket]
ListenSequentialPacket={SYSTEM.socket}
SocketMode=0600
Backlog=4096
RemoveOnStop=yes
TriggerLimitBurst=0
"""

RECONCILE = f"{locations.HELPER} reconcile"
UDEV_TEXT = f"""{NOTICE}ENV{{DEVNAME}}=="", GOTO="benchlease_end"
TEST!="{SYSTEM.socket}", GOTO="benchlease_end"
DEVPATH=="/devices/virtual/tty/tty[0-9]*|/devices/virtual/vc/*", GOTO="benchlease_end"
# At boot, udev replays every node. The keeper has seen those, but not the links that a later rule may give them.
ENV{{SYNTH_UUID}}=="?*", ENV{{DEVLINKS}}=="", RUN+="/bin/sh -c 'test -z $${{DEVLINKS:+x}} || exec {RECONCILE}'", \\
    GOTO="benchlease_end"
# At IMPORT a new node is still root's alone. RUN catches links from later rules, and nodes that are gone.
ACTION=="add", IMPORT{{program}}="{RECONCILE}"
ACTION=="add|remove", RUN+="{RECONCILE}"
LABEL="benchlease_end"
"""

# A service gets a new cgroup at each start, which the guard must learn of before the service opens anything.
EXEMPTION_TEXT = f"""{NOTICE}[Service]
ExecStartPre=-+/bin/sh -c 'test ! -S {SYSTEM.socket} || exec timeout 30 {RECONCILE}'
"""

COMPLETION_TEXT = "complete -o default -C 'benchlease --complete' benchlease\n"

SHIMMED, SHIM_DIRECTORY = " ".join(locations.SHIMMED), locations.shim_directory("$benchlease_program")
PROFILE_TEXT = f"""{NOTICE}# A login shell in a lease has just had its PATH reset, and needs the shims back.
for benchlease_program in {SHIMMED}; do
    case ${{BENCHLEASE_TARGETS:+$(command -v "$benchlease_program")}} in
        {locations.SHIMS}/*) ;;
        /*) PATH="{SHIM_DIRECTORY}:$PATH" ;;
    esac
done
unset benchlease_program
"""


def _launcher(path: str, release: str, module: str, arguments: str) -> File:
    # -I and -S: nothing from the caller's environment, directory or site-packages.
    # _exit: an orderly shutdown of Python would add a tenth to the time.
    text = f"""#!{PYTHON} -IS
{NOTICE}import os
import sys

sys.path.append("{release}")
from _benchlease.{module} import main

os._exit(main({arguments}))
"""
    return File(path, text, 0o755)


STATE_DIRECTORY = Directory(SYSTEM.state, 0o700)
# Stands from a run's first change to its last step, since no file shows whether it was compiled or reloaded.
UNFINISHED = File(f"{SYSTEM.state}/unfinished", "A run of the role was cut short. The next one finishes it.\n")


def config_file(path: str, config: Config) -> File:
    return File(path, json.dumps(config, indent=2, sort_keys=True) + "\n")


def _commands() -> list[str]:
    """Where the command goes. What a package or pip has put into /usr/bin is neither replaced nor removed."""
    found = present(locations.COMMAND_FOR_CRON)
    return [locations.COMMAND, *([locations.COMMAND_FOR_CRON] if not found or NOTICE in found else [])]


def removable() -> list[str]:
    """Our files that a bench keeps only if they are among its `entries`."""
    return [sudoers.EARLIER_PATH, *sorted(glob.glob(EXEMPTION.format("*"))), *_commands()]


def entries(config: Config, release: str) -> list[File | Link | Directory]:
    """In the order of writing. Those from the udev rule on need the keeper's socket. `release` has the code."""
    return [
        Directory(locations.LIBRARY, 0o755),
        _launcher(locations.KEEPER, release, "keeper.main", ""),
        File(SOCKET_UNIT, SOCKET_TEXT),
        File(UNIT, UNIT_TEXT),
        Link(UNIT_LINK, UNIT),
        _launcher(locations.HELPER, release, "helper", f'"{SYSTEM.socket}", sys.argv[1:]'),
        *(_launcher(path, release, "cli.command", "sys.argv[1:]") for path in _commands()),
        Directory(locations.SHIMS, 0o755),
        *(Directory(locations.shim_directory(program), 0o755) for program in locations.SHIMMED),
        *(
            _launcher(f"{locations.shim_directory(program)}/{program}", release, module, "sys.argv[1:]")
            for program, module in locations.SHIMMED.items()
        ),
        File(PROFILE, PROFILE_TEXT),
        config_file(SYSTEM.config, config),  # Only now, since the last release may not know its version.
        File(COMPLETION, NOTICE + COMPLETION_TEXT),
        File(UDEV_RULE, UDEV_TEXT),
        *(
            File(EXEMPTION.format(unit), EXEMPTION_TEXT)
            for unit in sorted({*config["exempt_units"], *config["admittable_units"]})
        ),
        sudoers.entry(config, NOTICE),
    ]


# In the order of removal: first whatever starts the helper.
FILES = (
    sudoers.PATH,
    UDEV_RULE,
    UNIT_LINK,
    UNIT,
    SOCKET_UNIT,
    COMPLETION,
    PROFILE,
    locations.SHIMS,
    locations.HELPER,
    SYSTEM.config,
)
