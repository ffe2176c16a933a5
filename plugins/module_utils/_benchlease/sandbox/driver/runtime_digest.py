"""The name of this host's runtime. It is quick to tell, while building the runtime is not."""

from __future__ import annotations

import os
import sys

from ... import sources
from ...kernel import procfs

# What the supervisor imports. A module's payload and the installed command have different files besides these.
SOURCES = (
    *("__init__", "errors", "quick_json", "config/__init__", "config/locations"),
    *(f"cdi/{name}" for name in ("__init__", "context", "document", "files", "names", "paths", "policy", "registry")),
    *(f"cdi/{name}" for name in ("requirements", "schema", "spec")),
    *(f"kernel/{name}" for name in ("__init__", "credentials", "descriptors", "landlock", "libc", "procfs", "spawn")),
    *(f"sandbox/{name}" for name in ("__init__", "advice", "plan", "rules", "supervisor/")),
)


def supervisors_sources() -> dict[str, bytes]:
    return sources.read(SOURCES)


def digest() -> str:
    """Changes with the supervisor's code, and with an upgrade of Python or of the C library."""
    mapped = {line.rpartition(" ")[2] for line in procfs.read("/proc/self/maps").decode(errors="replace").splitlines()}
    programs = {os.path.realpath(sys.executable), *(path for path in mapped if "/libc.so" in path)}
    stamps = {path: f"{(status := os.stat(path)).st_size} {status.st_mtime_ns}".encode() for path in programs}
    return sources.digest({**supervisors_sources(), **stamps})
