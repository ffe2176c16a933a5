# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: fleet_page
short_description: One HTML page of several benches
version_added: 0.1.0
description:
  - The self-contained page that the playbook C(status) writes.
author: The benchlease.confine maintainers
options:
  _input:
    description: By host, the registered result of M(benchlease.confine.lease_info), also a failed or unreachable one.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Write it
  ansible.builtin.copy:
    content: "{{ results_by_host | benchlease.confine.fleet_page }}"
    dest: /var/www/html/benches.html
    mode: "0644"
"""

RETURN = r"""
_value:
  description: The page.
  type: str
"""

from typing import Any

from ..module_utils._benchlease.fleet import overview, page


def fleet_page(results: dict[str, Any]) -> str:
    return page.as_html(overview.of_tasks(results))


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"fleet_page": fleet_page}
