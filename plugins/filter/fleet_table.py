# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: fleet_table
short_description: One table of the targets on several benches
version_added: 0.1.0
description:
  - The table that the playbook C(status) prints.
author: The benchlease.confine maintainers
options:
  _input:
    description: By host, the registered result of M(benchlease.confine.lease_info), also a failed or unreachable one.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show it
  ansible.builtin.debug:
    msg: "{{ results_by_host | benchlease.confine.fleet_table }}"
"""

RETURN = r"""
_value:
  description: Its lines.
  type: list
  elements: str
"""

from typing import Any

from ..module_utils._benchlease.cli.output import aligned
from ..module_utils._benchlease.fleet import overview


def fleet_table(results: dict[str, Any]) -> list[str]:
    return aligned(overview.COLUMNS, overview.all_rows(overview.of_tasks(results)))


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"fleet_table": fleet_table}
