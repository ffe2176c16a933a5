"""The CDI resolver in this process, beside only loading the same file with PyYAML's fastest loader."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import yaml

from lab import progress
from lab.host import CHECKOUT
from plugins.module_utils._benchlease.cdi.resolve import resolve

from .timing import Comparison, medians

PUBLIC_SPECS = CHECKOUT.parent / "shared/cdi-specs/files"
REAL = {
    "Jetson (112 kB)": ("eve-jp6-jetson-orin.yaml", "nvidia.com/gpu=0"),
    "MIG (172 kB)": ("nvidia-8gpu-mig-2022.yaml", "nvidia.com/gpu=gpu0"),
}
ROUNDS = 40


def _generated(size: int) -> bytes:
    files = [f"/usr/lib/vendor/lib{number}.so" for number in range(size)]
    mounts = [{"hostPath": file, "containerPath": file, "options": ["ro", "bind"]} for file in files]
    devices = [{"name": f"d{n}", "containerEdits": {"deviceNodes": [{"path": f"/dev/d{n}"}]}} for n in range(size)]
    spec = {"cdiVersion": "0.7.0", "kind": "lab.example/gpu", "containerEdits": {"mounts": mounts}, "devices": devices}
    return yaml.safe_dump(spec).encode()


def _resolving(scratch: str, data: bytes, device: str) -> Callable[[], object]:
    directory = tempfile.mkdtemp(dir=scratch)
    Path(directory, "spec.yaml").write_bytes(data)
    return partial(resolve, {"spec_dirs": [directory], "cdi_devices": [device]})


def compare() -> Iterator[Comparison]:
    progress("Timing the resolver")
    with tempfile.TemporaryDirectory() as scratch:
        if not PUBLIC_SPECS.is_dir():
            progress("Leaving out the real specs, which aren't in ../shared/cdi-specs")
        for title, (name, device) in REAL.items() if PUBLIC_SPECS.is_dir() else ():
            data = (PUBLIC_SPECS / name).read_bytes()
            load = partial(yaml.load, data, yaml.CSafeLoader)
            ours, theirs = medians(ROUNDS, _resolving(scratch, data, device), load)
            yield Comparison(f"resolving the {title} spec", ours, "`yaml.load` of it", theirs, goal=1 / 0.6)
        small, large = medians(ROUNDS, *(_resolving(scratch, _generated(n), "lab.example/gpu=d0") for n in (200, 2000)))
        yield Comparison("resolving 2,000 mounts and devices", large, "ten times 200", small * 10, goal=10 / 12)
