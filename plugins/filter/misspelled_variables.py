# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: misspelled_variables
short_description: The variables that are near misses of a role's
version_added: 0.2.0
description:
  - The roles use it to fail on a misspelled variable, which Ansible would ignore.
author: The benchlease.confine maintainers
positional: prefix, variables
options:
  _input:
    description: The names of the variables that are set.
    type: list
    elements: str
    required: true
  prefix:
    description: What the role's variables start with.
    type: str
    required: true
  variables:
    description: The role's variables.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Show them
  ansible.builtin.debug:
    msg: "{{ query('varnames', '.') | benchlease.confine.misspelled_variables('site_', ['site_users']) }}"
"""

RETURN = r"""
_value:
  description: A sentence for each, which names it and the variable that was probably meant.
  type: list
  elements: str
"""

from ..module_utils._benchlease.config import spelling


def misspelled_variables(names: list[str], prefix: str, variables: list[str]) -> list[str]:
    found = spelling.misspelled_variables(names, prefix, variables)
    return [f"The role has no variable {name}. Did you mean {meant}?" for name, meant in found.items()]


class FilterModule:
    def filters(self) -> dict[str, object]:
        return {"misspelled_variables": misspelled_variables}
