#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: lease_confine_setup
short_description: Give a bench kernel-enforced leases on its hardware
version_added: 0.1.0
description:
  - Converges the root helper, the C(benchlease) command, the sudoers entry, the keeper and its units,
    the udev rule,
    the configuration and the eBPF guard, in one call.
  - Leases that are held stay in force throughout. Needs root.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
requirements:
  - /usr/bin/python3 (3.9 or later), sudo and systemd
  - Linux 5.10 or later and cgroup v2, for the guard
attributes:
  check_mode:
    description: Reports what would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows each file before and after.
    support: full
options:
  state:
    description:
      - V(detached) keeps the files and takes the guard off, so leases are advisory until V(present) again.
      - V(absent) removes everything, the ledger included.
    type: str
    choices: [present, detached, absent]
    default: present
  targets:
    description:
      - What can be leased, by name. Each has some of C(usb), C(devices), C(cdi), C(ports) and C(holds).
      - C(tags) are for asking for any one of several.
      - C(usb) lists cables by C(serial), C(port) or C(id), and covers every device node of each.
      - C(devices) lists device nodes, or links to them, under /dev.
      - C(cdi) lists CDI IDs, and covers each one's own nodes. C(ports) lists TCP ports of this host, or ranges.
      - C(holds) lists names that are only arbitrated. Targets that share anything exclude each other.
      - C(users) narrows O(users) for one target. With C(require_lease), it is closed to everyone while nobody holds it.
      - C(private_ports) lists TCP ports that each lease has to itself. By default a target with C(usb) or C(devices)
        has the debuggers'.
      - C(before_lease) and C(after_lease) are commands that root runs inside the lease, as a list or as a text for the
        shell. One that fails, or takes longer than C(hook_timeout) (by default V(2m)), drains the target.
      - C(max_duration) is the target's own. C(idle_limit) ends a lease that hasn't had the hardware open for that long.
      - C(env) has variables for the lease's commands and hooks.
      - If this is left out, the bench keeps the targets that it has. V({}) removes them all.
    type: dict
  users:
    description: Who may take leases, as user names or C(%group). Root always may.
    type: list
    elements: raw
    default: []
  admins:
    description: Who may take leases and also end others', drain targets and jump the queue, as user names or C(%group).
    type: list
    elements: raw
    default: []
  require_kernel:
    description: Fail where the guard can't be attached. With V(false), leases there are advisory.
    type: bool
    default: true
  attach_cgroup:
    description: Guard only the processes in this cgroup, such as V(/user.slice). All others can open leased devices.
    type: str
    default: /
  exempt_units:
    description: System services that are never denied, reported or evicted.
    type: list
    elements: raw
    default:
      - systemd-udevd.service
      - nvidia-persistenced.service
      - nvidia-cdi-refresh.service
      - nvidia-fabricmanager.service
      - nvidia-dcgm.service
  exempt_containers:
    description: Containers of root's Docker or Podman, by name, that are never denied, reported or evicted.
    type: list
    elements: raw
    default: []
  exempt_programs:
    description:
      - Programs, by their full paths, that are never in a lease's way and never evicted, such as V(/usr/bin/nvtop).
      - They keep what they have open. A new open of a leased device is denied to them too.
    type: list
    elements: raw
    default: []
  max_targets:
    description: By tag, how many targets with that tag one user may hold at once. Root has no limit.
    type: dict
    default: {}
  admittable_units:
    description: System services that any holder may let into a lease, with C(benchlease admit --unit).
    type: list
    elements: raw
    default: []
  max_duration:
    description: The longest that a lease may last, such as V(8h). Its processes are then stopped. By default no limit.
    type: str
  grace:
    description:
      - The time from SIGTERM to SIGKILL when a lease ends. V(0) kills at once.
      - A target can have a C(grace) of its own. A lease has the longest of its targets'.
    type: str
    default: 10s
  force:
    description: Go on although a lease would lose the guard, or would end, which stops its processes.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Let the FPGA group lease one board
  benchlease.confine.lease_confine_setup:
    users: ["%fpga"]
    targets:
      kv260:
        usb: [{serial: "XFL1ABC"}]
  become: true
"""

RETURN = r"""
mode:
  description: V(kernel) if the guard is attached, else V(advisory).
  type: str
  returned: unless O(state=absent)
guard:
  description: V(full), or V(basic) on a kernel before 6.1. Null if it isn't attached.
  type: str
  returned: unless O(state=absent)
reason:
  description: Why that mode is in force.
  type: str
  returned: unless O(state=absent)
"""

from typing import TYPE_CHECKING

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._benchlease.config.settings import DEFAULTS, STATES
from ..module_utils._benchlease.install.converge import converge
from ..module_utils._module import finish

if TYPE_CHECKING:
    # Ansible ships only the files that import statements reach, and these are what gets installed.
    from ..module_utils._benchlease.cli import command  # noqa: F401
    from ..module_utils._benchlease.client import containers, tmux  # noqa: F401
    from ..module_utils._benchlease.keeper import main as keeper  # noqa: F401
    from ..module_utils._benchlease.sandbox.supervisor import start, visit  # noqa: F401

# The elements are raw, so that they get the same checks as in a file for `benchlease confine install`.
ARGUMENT_SPEC = {
    "state": {"type": "str", "choices": STATES, "default": "present"},
    "targets": {"type": "dict"},
    "users": {"type": "list", "elements": "raw", "default": []},
    "admins": {"type": "list", "elements": "raw", "default": []},
    "require_kernel": {"type": "bool", "default": True},
    "attach_cgroup": {"type": "str", "default": "/"},
    "exempt_units": {"type": "list", "elements": "raw", "default": DEFAULTS["exempt_units"]},
    "admittable_units": {"type": "list", "elements": "raw", "default": []},
    "max_duration": {"type": "str"},
    "exempt_containers": {"type": "list", "elements": "raw", "default": []},
    "exempt_programs": {"type": "list", "elements": "raw", "default": []},
    "max_targets": {"type": "dict", "default": {}},
    "grace": {"type": "str", "default": DEFAULTS["grace"]},
    "force": {"type": "bool", "default": False},
}


def main() -> None:
    module = AnsibleModule(ARGUMENT_SPEC, supports_check_mode=True)
    finish(module, lambda: converge(module.params, module.check_mode))


if __name__ == "__main__":
    main()
