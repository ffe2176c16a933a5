"""A CDI spec of the bench's own targets, so that a container can ask for a cable by name."""

from __future__ import annotations

import json
import os
from functools import lru_cache

from ..cdi.names import TARGET_KIND
from ..config.locations import CDI_SPEC
from ..kernel import files, procfs
from ..rules.targets import Hardware, Node


def _entries(nodes: dict[Node, str]) -> list[dict[str, object]]:
    """With all numbers, so that the daemon needn't look. The mode is the container's copy's: Docker drops groups."""
    return [
        {"path": path, "type": "b" if is_block else "c", "major": major, "minor": minor, "fileMode": 0o666}
        for (is_block, major, minor), path in sorted(nodes.items())
    ]


@lru_cache(maxsize=1)
def _spec(hardware: Hardware) -> bytes:
    """A device with no edits would void the file, and so would a name that ends in punctuation."""
    present = {name: hardware.plain_nodes(name) for name in sorted(hardware.config["targets"]) if name[-1].isalnum()}
    devices = [{"name": name, "containerEdits": {"deviceNodes": _entries(n)}} for name, n in present.items() if n]
    return json.dumps({"cdiVersion": "0.5.0", "kind": TARGET_KIND, "devices": devices}).encode() if devices else b""


def publish(hardware: Hardware) -> None:
    os.makedirs(os.path.dirname(CDI_SPEC), 0o755, exist_ok=True)  # Even if empty: Podman needs it to restart a sandbox.
    if (wanted := _spec(hardware)) and not (os.path.exists(CDI_SPEC) and procfs.read(CDI_SPEC) == wanted):
        files.write_atomically(CDI_SPEC, wanted)
    elif not wanted:
        files.remove(CDI_SPEC)
