#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_sandbox_host_setup
short_description: Switch CDI on in a host's Docker daemon, and list the packages that sandboxes lack
version_added: 0.1.0
description:
  - Where the daemon has CDI off, sets C(features.cdi) in its configuration, keeps every other setting, and restarts it.
  - If the daemon doesn't come back with CDI on, the file is put back as it was.
  - Installs a service that starts the sandboxes which Docker or Podman failed to restart, as when a spec comes late.
  - The role C(gpu_sandbox_host) calls this, and installs the packages. Needs root.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
requirements:
  - Docker 25 or later as the systemd unit C(docker.service), unless O(cdi=false)
attributes:
  check_mode:
    description: Reports what would change, and fails where a restart wouldn't be allowed.
    support: full
  diff_mode:
    description: Shows only C(features), since other settings may hold passwords.
    support: full
options:
  state:
    description:
      - V(absent) switches CDI back where this module switched it on, from the copy of the file that it kept beside it.
      - It restarts the daemon where that is allowed, and otherwise warns. It removes the service. Packages stay.
    type: str
    choices: [present, absent]
    default: present
  cdi:
    description: With V(false), the daemon is left alone, as for Podman or for a host that only drives other daemons.
    type: bool
    default: true
  may_stop_containers:
    description:
      - Restart the daemon even though that stops its running containers.
      - Without it, that case fails with C(restart_needed), after the file is written.
      - It isn't needed where nothing runs, or where the daemon has C(live-restore) on.
    type: bool
    default: false
  daemon_config:
    description: The daemon's configuration file.
    type: path
    default: /etc/docker/daemon.json
  packages:
    description: By the name that Python imports, the package that provides it.
    type: dict
    default: {docker: python3-docker, yaml: python3-yaml}
"""

EXAMPLES = r"""
- name: Switch CDI on during a maintenance window
  benchlease.confine.gpu_sandbox_host_setup:
    may_stop_containers: true
  become: true
"""

RETURN = r"""
missing_packages:
  description: Those of O(packages) that Ansible's Python can't find on this host.
  type: list
  elements: str
  returned: success
restarted:
  description: Whether the daemon was restarted.
  type: bool
  returned: when O(cdi=true)
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._benchlease.install.sandbox_host import converge
from ..module_utils._module import finish

ARGUMENT_SPEC = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "cdi": {"type": "bool", "default": True},
    "may_stop_containers": {"type": "bool", "default": False},
    "daemon_config": {"type": "path", "default": "/etc/docker/daemon.json"},
    "packages": {"type": "dict", "default": {"docker": "python3-docker", "yaml": "python3-yaml"}},
}


def main() -> None:
    module = AnsibleModule(ARGUMENT_SPEC, supports_check_mode=True)
    finish(module, lambda: converge(module.params, module.check_mode))


if __name__ == "__main__":
    main()
