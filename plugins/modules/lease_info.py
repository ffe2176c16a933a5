#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: lease_info
short_description: Report a bench's targets, leases, cables and health
version_added: 0.1.0
description:
  - Gives what C(benchlease status), C(why), C(cables) and C(doctor) do, except that it doesn't try sudo as other users.
  - It also works on a bench that isn't set up, and for a user who may not lease. RV(health) then says so.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
attributes:
  check_mode:
    description: It changes nothing, beyond the healing that the keeper does at each request.
    support: full
  diff_mode:
    description: There is nothing to show.
    support: none
options: {}
"""

EXAMPLES = r"""
- name: Look at the bench
  benchlease.confine.lease_info:
  register: bench

- name: Require enforced leases
  ansible.builtin.assert:
    that: bench.mode == "kernel"
"""

RETURN = r"""
mode:
  description: V(kernel) or V(advisory), as read back from the kernel. Null if the keeper didn't answer.
  type: str
  returned: always
reason:
  description: Why.
  type: str
  returned: always
cause:
  description: The code of the error that kept the keeper from answering, such as V(not_installed).
  type: str
  returned: when RV(mode) is null
version:
  description: The release that is installed on the bench. Null if the keeper didn't answer, or is from before 0.2.0.
  type: str
  returned: always
  version_added: 0.2.0
collection_version:
  description: The release that ran this task.
  type: str
  returned: always
  version_added: 0.2.0
settings:
  description: The bench's options of M(benchlease.confine.lease_confine_setup), but for C(targets) and the defaults.
  type: dict
  returned: always
  version_added: 0.2.0
targets:
  description: Each with C(name), C(state), C(lease), C(drain), C(tags), C(users), C(nodes) and C(absent).
  type: list
  elements: dict
  returned: always
leases:
  description: Each lease that is held, once.
  type: list
  elements: dict
  returned: always
queue:
  description: The requests that wait, in their order.
  type: list
  elements: dict
  returned: always
cables:
  description: Each USB device, with C(port), C(id), C(serial), C(product), C(probe), C(nodes) and C(targets).
  type: list
  elements: dict
  returned: always
suggested_targets:
  description: A value for C(lease_confine_targets), with the bench's targets and one for each other probe,
    serial adapter and CDI device.
  type: dict
  returned: always
suggested_users:
  description: A value for C(lease_confine_users). On a bench that isn't set up, the groups that may open those devices
    and the login, and otherwise the bench's users.
  type: list
  elements: str
  returned: always
denials:
  description: The last 20, as C(benchlease why) has them.
  type: list
  elements: dict
  returned: always
usage:
  description: Of the last seven days, as C(benchlease usage --json) has it.
  type: dict
  returned: where the keeper answers
health:
  description: Each dependency, with C(name), C(state), C(detail) and C(fix).
  type: list
  elements: dict
  returned: always
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._benchlease.install.survey import bench_info
from ..module_utils._module import finish

ARGUMENT_SPEC: dict[str, object] = {}


def main() -> None:
    finish(AnsibleModule(ARGUMENT_SPEC, supports_check_mode=True), bench_info)


if __name__ == "__main__":
    main()
