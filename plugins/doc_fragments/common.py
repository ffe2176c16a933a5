# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
notes:
  - A failed task returns a stable C(code), a C(msg) that names the thing at fault, and a C(hint) that says what to do.
"""

    POLICY = r"""
options:
  policy:
    description: What to grant beyond the devices' needs. Paths are those inside the container.
    type: dict
    default: {}
    suboptions:
      read_only:
        description: Files and directories to read and execute.
        type: list
        elements: str
        default: []
      read_write:
        description:
          - Files and directories to write as well.
          - A file that a spec mounts C(rw) must be listed here by its exact path, or in C(accept_read_only).
        type: list
        elements: str
        default: []
      accept_read_only:
        description: Files and directories that a spec mounts C(rw), and that you take as read-only instead.
        type: list
        elements: str
        default: []
      baseline:
        description: Whether a sandbox also gets the paths that ordinary programs need.
        type: bool
        default: true
"""
