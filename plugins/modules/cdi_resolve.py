#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cdi_resolve
short_description: Say which nodes, mounts and groups some CDI devices require
version_added: 0.1.0
description:
  - Reads CDI specs as a container daemon does, and returns what a sandbox with these devices would be granted.
  - Changes nothing.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
  - benchlease.confine.common.policy
requirements:
  - PyYAML, with its libyaml extension
attributes:
  check_mode:
    description: It only reads.
    support: full
  diff_mode:
    description: It only reads.
    support: none
options:
  cdi_devices:
    description: Device IDs, as C(vendor/class=name). With none, RV(available) still lists the host's.
    type: list
    elements: str
  spec_dirs:
    description: Where the specs are; a later directory wins. By default, /etc/cdi and then /var/run/cdi.
    type: list
    elements: path
  context:
    description: A context file, which names both the devices and the directories.
    type: path
"""

EXAMPLES = r"""
- name: See what the first GPU needs
  benchlease.confine.cdi_resolve:
    cdi_devices: [nvidia.com/gpu=0]
  register: gpu
"""

RETURN = r"""
device_nodes:
  description: Each with its C(path) in the container and its C(access), one of V(r), V(w), V(rw) and V(none).
  type: list
  elements: dict
  returned: success
mounts:
  description: Each with its C(path) in the container and its C(access), V(ro) or V(rw).
  type: list
  elements: dict
  returned: success
additional_gids:
  description: Groups that the workload needs.
  type: list
  elements: int
  returned: success
specs:
  description: The files that define the devices.
  type: list
  elements: str
  returned: success
skipped_specs:
  description: Each void C(file), with the C(reason).
  type: list
  elements: dict
  returned: success
ignored:
  description: Hooks, env, RDT and net devices, which grant no path, with C(file), C(field) and C(value).
  type: list
  elements: dict
  returned: success
stale:
  description: Each C(host_path) that is gone or renumbered, with C(file) and C(reason). Empty with O(context).
  type: list
  elements: dict
  returned: success
available:
  description: Every ID that resolves.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._benchlease.cdi.policy import POLICY_OPTION
from ..module_utils._module import finish

ARGUMENT_SPEC = {
    "cdi_devices": {"type": "list", "elements": "str"},
    "spec_dirs": {"type": "list", "elements": "path"},
    "context": {"type": "path"},
    "policy": POLICY_OPTION,
}


def _resolve(options: dict[str, Any]) -> dict[str, object]:
    # Imported here, so that a missing PyYAML is an error with a hint.
    from ..module_utils._benchlease.cdi.resolve import resolve

    return {"changed": False, **resolve(options)}


def main() -> None:
    exclusive = [("context", "cdi_devices"), ("context", "spec_dirs")]
    module = AnsibleModule(ARGUMENT_SPEC, mutually_exclusive=exclusive, supports_check_mode=True)
    finish(module, lambda: _resolve(module.params))


if __name__ == "__main__":
    main()
