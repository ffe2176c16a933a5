"""What the user grants beyond the devices' needs, or takes away from them."""

from __future__ import annotations

from ..errors import BenchleaseError
from . import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

READABLE_WHOLE = ("/usr", "/proc", "/sys")
POLICY_OPTION: dict[str, Any] = {
    "type": "dict",
    "default": {},
    "options": {
        "read_only": {"type": "list", "elements": "str", "default": []},
        "read_write": {"type": "list", "elements": "str", "default": []},
        "accept_read_only": {"type": "list", "elements": "str", "default": []},
        "optional": {"type": "list", "elements": "str", "default": []},
        "read_image": {"type": "bool", "default": False},
        "baseline": {"type": "bool", "default": True},
    },
}


class Policy:
    def __init__(self, given: dict[str, Any] | None) -> None:
        self.read_only, self.read_write, self.accept_read_only = (
            sorted({_checked(path, key) for path in (given or {}).get(key) or ()})
            for key in ("read_only", "read_write", "accept_read_only")
        )
        self.optional = sorted({paths.normal(path, "policy.optional") for path in (given or {}).get("optional") or ()})
        for path in sorted(set(self.optional).difference(self.read_only, self.read_write)):
            message = f"policy.optional has {path}, which is in neither read_only nor read_write"
            raise BenchleaseError("invalid_option", message, "List it in one of those too.")
        for path in sorted(set(self.read_write) & {*self.read_only, *self.accept_read_only}):
            raise BenchleaseError(
                "access_conflict", f"the policy has {path} as both read-only and read-write", "Keep one of the two."
            )


def _checked(path: str, key: str) -> str:
    origin = f"policy.{key}"
    path = paths.normal(path, origin)
    paths.refuse_exposure(path, origin)
    if not (key == "read_only" and path in READABLE_WHOLE):
        paths.refuse_too_broad(path, origin)
    return path
