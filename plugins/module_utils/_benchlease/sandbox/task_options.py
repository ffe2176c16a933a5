"""A sandbox's options and their defaults, in the form of Ansible's argument specs. The command has the same ones."""

from __future__ import annotations

from ..cdi.policy import POLICY_OPTION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LOG_BYTES = 100 << 20
MOUNT_OPTIONS: dict[str, dict[str, Any]] = {
    "type": {"type": "str", "choices": ["bind", "volume", "tmpfs"], "default": "volume"},
    "source": {"type": "str"},
    "target": {"type": "str", "required": True},
    "read_only": {"type": "bool", "default": False},
    "tmpfs_size": {"type": "bytes"},
    "tmpfs_mode": {"type": "raw"},
}
LEASE_OPTIONS: dict[str, dict[str, Any]] = {
    "targets": {"type": "list", "elements": "str", "default": []},
    "tag": {"type": "str"},
    "count": {"type": "int", "default": 1},
    "purpose": {"type": "str", "default": ""},
    "wait": {"type": "bool", "default": False},
    "timeout": {"type": "str"},
}
OPTIONS: dict[str, dict[str, Any]] = {
    "name": {"type": "str", "required": True},
    "image": {"type": "str"},
    "state": {"type": "str", "choices": ["started", "stopped", "present", "absent"], "default": "started"},
    "cdi_devices": {"type": "list", "elements": "str", "default": []},
    "policy": POLICY_OPTION,
    "lease": {"type": "dict", "options": LEASE_OPTIONS},
    "spec_dirs": {"type": "list", "elements": "str"},
    "cuda_compat": {"type": "str", "choices": ["auto", "on", "off"], "default": "auto"},
    "rocm_compat": {"type": "str", "choices": ["auto", "on", "off"], "default": "auto"},
    "command": {"type": "raw"},
    "entrypoint": {"type": "list", "elements": "str"},
    "env": {"type": "dict", "default": {}},
    "user": {"type": "str"},
    "groups": {"type": "list", "elements": "str", "default": []},
    "working_dir": {"type": "str"},
    "mounts": {"type": "list", "elements": "dict", "default": [], "options": MOUNT_OPTIONS},
    "tmpfs": {"type": "list", "elements": "str", "default": []},
    "labels": {"type": "dict", "default": {}},
    "network_mode": {"type": "str", "default": "none"},
    "published_ports": {"type": "list", "elements": "raw", "default": [], "aliases": ["ports"]},
    "memory": {"type": "bytes"},
    "cpus": {"type": "float"},
    "pids_limit": {"type": "int"},
    "ulimits": {"type": "list", "elements": "str", "default": []},
    "interactive": {"type": "bool", "default": False},
    "tty": {"type": "bool", "default": False},
    "shm_size": {"type": "bytes"},
    "log_size": {"type": "bytes", "default": LOG_BYTES},
    "init": {"type": "bool", "default": True},
    "read_only": {"type": "bool", "default": False},
    "restart_policy": {"type": "str", "choices": ["no", "on-failure", "always", "unless-stopped"], "default": "no"},
    "pull": {"type": "raw", "choices": ["missing", "always", "never", True, False], "default": "missing"},
    "recreate": {"type": "bool", "default": False},
    "detach": {"type": "bool", "default": True},
    "cleanup": {"type": "bool", "default": False},
}


def with_defaults(given: dict[str, Any], options: dict[str, dict[str, Any]] = OPTIONS) -> dict[str, Any]:
    """Fill in what Ansible would, at every depth."""
    filled = {}
    for name, option in options.items():
        value = option.get("default") if given.get(name) is None else given[name]
        if (inner := option.get("options")) and value is not None:
            value = [with_defaults(x, inner) for x in value] if isinstance(value, list) else with_defaults(value, inner)
        filled[name] = value
    return filled
