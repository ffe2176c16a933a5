#!/usr/bin/python
# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_gpu_sandbox_exec
short_description: Run a command in a sandbox, confined as its workload is
version_added: 0.1.0
description:
  - The command gets the workload's user, groups, variables and Landlock rules. It fails the task unless it exits 0.
  - The options have the names and meanings of community.docker's C(docker_container_exec), which confines nothing.
author: The benchlease.confine maintainers
extends_documentation_fragment:
  - benchlease.confine.common
  - benchlease.confine.common.connection
requirements:
  - The Docker SDK for Python
attributes:
  check_mode:
    description: The task is skipped.
    support: none
  diff_mode:
    description: There is nothing to show.
    support: none
options:
  name:
    description: A running sandbox, made by M(benchlease.confine.docker_gpu_sandbox).
    type: str
    required: true
    aliases: [container]
  command:
    description: A list of words, or text that is split as a shell would. No shell runs it.
    type: raw
  argv:
    description: A list of words, instead of O(command).
    type: list
    elements: raw
  chdir:
    description: Where to run it. By default where the workload started.
    type: str
  env:
    description: More variables. Values must be text.
    type: dict
    default: {}
  stdin:
    description: Its standard input.
    type: str
  stdin_add_newline:
    description: End O(stdin) with a line break.
    type: bool
    default: true
  strip_empty_ends:
    description: Take line breaks off the end of RV(stdout) and RV(stderr).
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Ask the sandbox which GPUs it sees
  benchlease.confine.docker_gpu_sandbox_exec:
    name: trainer
    command: nvidia-smi -L
  register: gpus
  changed_when: false
  become: true
"""

RETURN = r"""
rc:
  description: The command's exit status.
  type: int
  returned: when the command ran
stdout:
  description: The last megabyte of its standard output.
  type: str
  returned: when the command ran
stderr:
  description: The last megabyte of its standard error.
  type: str
  returned: when the command ran
truncated:
  description: Whether it printed more than that.
  type: bool
  returned: when the command ran
"""

from typing import Any

from ..module_utils._docker_module import CONNECTION_OPTIONS, DockerModule
from ..module_utils._module import finish

ARGUMENT_SPEC = {
    "name": {"type": "str", "required": True, "aliases": ["container"]},
    "command": {"type": "raw"},
    "argv": {"type": "list", "elements": "raw"},
    "chdir": {"type": "str"},
    "env": {"type": "dict", "default": {}},
    "stdin": {"type": "str"},
    "stdin_add_newline": {"type": "bool", "default": True},
    "strip_empty_ends": {"type": "bool", "default": True},
    **CONNECTION_OPTIONS,
}


def _execute(options: dict[str, Any]) -> dict[str, object]:
    # Imported here, so that a missing Docker SDK is an error with a hint.
    from ..module_utils._benchlease.sandbox.driver.execution import execute

    return execute(options)


def main() -> None:
    either = [("command", "argv")]
    module = DockerModule(ARGUMENT_SPEC, required_one_of=either, mutually_exclusive=either)
    finish(module, lambda: _execute(module.params))


if __name__ == "__main__":
    main()
