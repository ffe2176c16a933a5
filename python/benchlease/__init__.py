"""Lease lab hardware from Python.

with benchlease.lease("kv260") as held:
    console = serial.Serial(held.ttys[0])
"""

# Lazily, since pytest loads the plugin in every run.
lazy from ansible_collections.benchlease.confine.plugins.module_utils._benchlease.errors import BenchleaseError

lazy from .leases import Held, lease
lazy from .targets import Holder, Target, status

__all__ = ["BenchleaseError", "Held", "Holder", "Target", "lease", "status"]
