#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: lease
short_description: Take, renew or release a lease on a bench's hardware
version_added: 0.1.0
description:
  - Does what C(benchlease acquire), C(renew) and C(release) do, as the task's user.
  - Later tasks use the hardware through C(benchlease run -- COMMAND), with the token in E(BENCHLEASE_TOKEN).
  - Without O(token), each run asks for a new lease, so that two plays never share one by accident.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
requirements:
  - A bench that M(benchlease.confine.lease_confine_setup) has set up
attributes:
  check_mode:
    description: Takes nothing. It checks the targets and the token, but not whether a target would be free.
    support: partial
    details: RV(token) is empty.
  diff_mode:
    description: There is nothing to show.
    support: none
options:
  state:
    description: V(absent) releases the lease of O(token), or else those on O(targets). One that is over is no error.
    type: str
    choices: [present, absent]
    default: present
  targets:
    description: What to lease, all or nothing.
    type: list
    elements: str
    default: []
  tag:
    description: Take any targets with this tag, or with all of these, instead of O(targets).
    type: list
    elements: str
    default: []
  count:
    description: How many, with O(tag).
    type: int
    default: 1
  hosts:
    description:
      - Lease on whichever of these benches can give it first, instead of on the task's own host. RV(host) says which.
      - The task's host reaches them with plain ssh, or with the command in E(BENCHLEASE_SSH).
      - To renew or release, name the one bench here, or delegate the task to it.
    type: list
    elements: str
    default: []
  token:
    description:
      - The token of an earlier task. If its lease stands, that is renewed, and the task reports no change.
      - If the lease is over, O(targets) or O(tag) are leased anew. Without those, the task fails.
    type: str
    default: ""
  force:
    description:
      - With O(state=absent) and O(targets), release a lease of the task's own user although the task has no O(token).
      - That is logged, and the holder is told.
    type: bool
    default: false
  ttl:
    description: How long to hold them, such as V(90s) or V(2h). By default an hour, or for a renewal as before.
    type: str
  purpose:
    description: Tells others what you are doing.
    type: str
    default: ""
  label:
    description: A name to show beside the user's, such as a CI job's.
    type: str
    default: ""
  wait:
    description: Queue for a busy target. Set O(timeout) too, since a cancelled play may leave its task waiting.
    type: bool
    default: false
  timeout:
    description: Queue for at most this long, such as V(10m).
    type: str
  priority:
    description: From -100 to 100. Above 0 needs an admin.
    type: int
    default: 0
  evict:
    description: Cut off processes that have the hardware open. For other users', that needs an admin.
    type: bool
    default: false
  preempt:
    description: End the holder's lease, and go ahead of the queue. Needs an admin.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Test on any free board
  block:
    - name: Lease one
      benchlease.confine.lease:
        tag: zynqmp
        ttl: 30m
        timeout: 1h
        label: nightly
      register: board

    - name: Run the tests inside the lease
      ansible.builtin.command: benchlease run -- make test
      environment:
        BENCHLEASE_TOKEN: "{{ board.token }}"
      changed_when: true
  always:
    - name: Give it back
      benchlease.confine.lease:
        token: "{{ board.token }}"
        state: absent
      when: board.token is defined

- name: Lease a board on any bench of the fleet
  benchlease.confine.lease:
    hosts: "{{ groups['benches'] }}"
    tag: zynqmp
    timeout: 1h
  delegate_to: localhost
  register: board
"""

RETURN = r"""
token:
  description: The new lease's token. It works only for the user who took it.
  type: str
  returned: when a lease was taken
host:
  description: The one of O(hosts) that has the lease. In check mode, the first.
  type: str
  returned: when a lease was taken with O(hosts)
lease:
  description: Its C(id), C(targets), C(user), C(label), C(purpose), C(started), C(expires) and C(summary).
  type: dict
  returned: when O(state=present), except in check mode
env:
  description: The C(BENCHLEASE_) variables that name its hardware.
  type: dict
  returned: when O(state=present), except in check mode
absent:
  description: Its hardware that isn't plugged in.
  type: list
  elements: str
  returned: when O(state=present), except in check mode
mode:
  description: V(kernel), or V(advisory) with a warning.
  type: str
  returned: when O(state=present)
released:
  description: The leases that were ended.
  type: list
  elements: dict
  returned: when O(state=absent)
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._benchlease.cli.lease_module import converge_lease
from ..module_utils._module import finish

ARGUMENT_SPEC = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "targets": {"type": "list", "elements": "str", "default": []},
    "tag": {"type": "list", "elements": "str", "default": []},
    "count": {"type": "int", "default": 1},
    "hosts": {"type": "list", "elements": "str", "default": []},
    "token": {"type": "str", "default": "", "no_log": True},
    "ttl": {"type": "str"},
    "purpose": {"type": "str", "default": ""},
    "label": {"type": "str", "default": ""},
    "wait": {"type": "bool", "default": False},
    "timeout": {"type": "str"},
    "priority": {"type": "int", "default": 0},
    "evict": {"type": "bool", "default": False},
    "preempt": {"type": "bool", "default": False},
    "force": {"type": "bool", "default": False},
}


def main() -> None:
    module = AnsibleModule(ARGUMENT_SPEC, supports_check_mode=True)
    finish(module, lambda: converge_lease(module.params, module.check_mode))


if __name__ == "__main__":
    main()
