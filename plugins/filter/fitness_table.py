# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: fitness_table
short_description: One table of what several hosts offer for leases and sandboxes
version_added: 0.1.0
description:
  - The table that the playbook C(discover) prints, and below it a line for each thing that a host lacks.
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
    msg: "{{ results_by_host | benchlease.confine.fitness_table }}"
"""

RETURN = r"""
_value:
  description: Its lines.
  type: list
  elements: str
"""

from typing import Any

from ..module_utils._benchlease.cli.output import aligned
from ..module_utils._benchlease.errors import printable
from ..module_utils._benchlease.fleet import fitness


def fitness_table(results: dict[str, Any]) -> list[str]:
    rows, notes = fitness.report(results)
    return [*aligned(fitness.COLUMNS, rows), *[""] * bool(notes), *map(printable, notes)]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"fitness_table": fitness_table}
