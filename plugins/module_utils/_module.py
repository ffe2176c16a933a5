"""What the modules share: turning results and errors into Ansible's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._benchlease.errors import BenchleaseError


def finish(module: AnsibleModule, work: Callable[[], dict[str, Any]]) -> None:
    try:
        result = work()
    except Exception as failure:
        module.fail_json(**BenchleaseError.of(failure).as_dict())
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    module.exit_json(**result)
