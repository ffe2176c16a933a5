"""Stand-ins for GPU hosts: specs in the shape that each vendor's generator writes, and the nodes that they name.

The first two cards have the numbers of the lab's boards, so they open and can be held. The other nodes have a major for
local use, with no driver: where the guard allows them, they give ENXIO.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from .bench import Bench

Spec = dict[str, Any]
NO_DRIVER = "No such device or address"
LOCAL_MAJOR = 60
FIRST_CARDS = {
    **dict.fromkeys(("/dev/nvidia0", "/dev/dri/renderD128"), "/dev/lab/kv260"),
    **dict.fromkeys(("/dev/nvidia1", "/dev/dri/renderD129"), "/dev/lab/arty"),
}
MIG_CARD, MIG_INSTANCES = 7, 2


def _edits(paths: Iterable[str]) -> Spec:
    return {"deviceNodes": [{"path": path, "fileMode": 0o666} for path in dict.fromkeys(paths)]}


def _spec(kind: str, devices: dict[str, list[str]], shared: Sequence[str] = ()) -> Spec:
    everything = {**devices, "all": [path for paths in devices.values() for path in paths]}
    spec = {"cdiVersion": "0.5.0", "kind": kind}
    listed = [{"name": name, "containerEdits": _edits(paths)} for name, paths in everything.items()]
    return {**spec, "devices": listed, **({"containerEdits": _edits(shared)} if shared else {})}


def uuid(prefix: str, number: int) -> str:
    return f"{prefix}-{number:08x}-0000-4000-8000-000000000000"


def nvidia(cards: Sequence[int] = range(8)) -> Spec:
    """Each card has an index and a UUID, and card 7 is split into MIG instances. Without a card, the indices shift."""
    devices: dict[str, list[str]] = {}
    for index, card in enumerate(cards):
        node = f"/dev/nvidia{card}"
        if card != MIG_CARD:
            paths = [node, f"/dev/dri/card{card + 1}", f"/dev/dri/renderD{140 + card}"]
            devices |= {str(index): paths, uuid("GPU", card): paths}
        for instance in range(MIG_INSTANCES if card == MIG_CARD else 0):
            paths = [node, *(f"/dev/nvidia-caps/nvidia-cap{12 + 9 * instance + n}" for n in (0, 1))]
            devices |= {f"{index}:{instance}": paths, uuid("MIG", instance): paths}
    return _spec("nvidia.com/gpu", devices, ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"])


def amd(count: int = 4) -> Spec:
    """Every device repeats /dev/kfd."""
    devices = {str(n): [f"/dev/dri/card{n + 20}", f"/dev/dri/renderD{128 + n}", "/dev/kfd"] for n in range(count)}
    return _spec("amd.com/gpu", devices)


def install(bench: Bench, spec: Spec, directory: str = "/etc/cdi") -> None:
    """The spec, and those of its nodes that aren't there yet."""
    edits = [spec.get("containerEdits", {}), *(device["containerEdits"] for device in spec["devices"])]
    paths = dict.fromkeys(node["path"] for one in edits for node in one.get("deviceNodes", ()))
    major = LOCAL_MAJOR + spec["kind"].startswith("amd")
    makers = (
        f"test -e {path} || "
        + (f"cp -a {FIRST_CARDS[path]} {path}" if path in FIRST_CARDS else f"mknod -m 666 {path} c {major} {n}")
        for n, path in enumerate(paths)
    )
    file = f"{directory}/{spec['kind'].partition('.')[0]}.json"
    script = (
        f"mkdir -p {directory} /dev/dri /dev/nvidia-caps; {'; '.join(makers)}; cat >{file}.new; mv {file}.new {file}"
    )
    bench.run(script, stdin=json.dumps(spec))
