"""The environment that a leased command starts with."""

from __future__ import annotations

import os

from ..kernel import procfs


def for_command(variables: dict[str, str]) -> dict[bytes, bytes]:
    """The caller's, with a lease's variables. Those of an enclosing lease go, or they would name the wrong board."""
    ours = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    inherited = {name: value for name, value in procfs.initial_environment().items() if name not in ours}
    return {**inherited, **{name: value for name, value in ours.items() if value}}
