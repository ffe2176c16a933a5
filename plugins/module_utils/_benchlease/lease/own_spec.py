"""A CDI spec of the bench's own targets, so that a container can ask for a cable by name."""

from __future__ import annotations

import json
import os

from ..cdi.names import TARGET_KIND
from ..kernel import procfs
from .locations import CDI_SPEC

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .config import Config
    from .targets import Hardware, Node


def _entries(nodes: dict[Node, str]) -> list[dict[str, object]]:
    """With all numbers, so that the daemon needn't look. The mode is the container's copy's: Docker drops groups."""
    return [
        {"path": path, "type": "b" if is_block else "c", "major": major, "minor": minor, "fileMode": 0o666}
        for (is_block, major, minor), path in sorted(nodes.items())
    ]


def publish(config: Config, hardware: Hardware) -> None:
    """A device with no edits would void the file, and so would a name that ends in punctuation."""
    os.makedirs(os.path.dirname(CDI_SPEC), 0o755, exist_ok=True)  # Even if empty: Podman needs it to restart a sandbox.
    present = {name: hardware.plain_nodes(name) for name in sorted(config["targets"]) if name[-1].isalnum()}
    devices = [{"name": name, "containerEdits": {"deviceNodes": _entries(n)}} for name, n in present.items() if n]
    wanted = json.dumps({"cdiVersion": "0.5.0", "kind": TARGET_KIND, "devices": devices}) if devices else None
    if wanted == (procfs.read(CDI_SPEC).decode(errors="replace") if os.path.exists(CDI_SPEC) else None):
        return
    if not wanted:
        os.unlink(CDI_SPEC)
        return
    with open(f"{CDI_SPEC}.draft", "w", encoding="utf-8") as file:
        file.write(wanted)
    os.rename(f"{CDI_SPEC}.draft", CDI_SPEC)
