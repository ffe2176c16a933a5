"""What the modules share: the policy option, and turning results and errors into Ansible's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._benchlease.errors import BenchleaseError

POLICY_OPTION = {
    "type": "dict",
    "default": {},
    "options": {
        "read_only": {"type": "list", "elements": "str", "default": []},
        "read_write": {"type": "list", "elements": "str", "default": []},
        "accept_read_only": {"type": "list", "elements": "str", "default": []},
        "baseline": {"type": "bool", "default": True},
    },
}


def finish(module: AnsibleModule, work: Callable[[], dict[str, Any]]) -> None:
    try:
        result = work()
    except Exception as failure:
        module.fail_json(**BenchleaseError.of(failure).as_dict())
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    module.exit_json(**result)
